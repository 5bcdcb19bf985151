//! Runs random kernels on a device, and compares each launch with the interpreter's.

use std::time::Duration;

use cruller::signature::{Param, ParamKind, Signature};
use cruller::{Arg, Compilation, Context, Fault, FaultKind, Local, Null, Program, SameAs, Source};
use fastrand::Rng;

use super::fence::{Fence, Side};
use super::generator::{Kernel, Launch, PRELUDE};

/// No random kernel comes near this, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const BAD_SOURCE: &str = "bad source";

/// How a device and the interpreter differ.
#[derive(Clone, Debug)]
pub struct Mismatch {
    /// The kind of difference.
    pub what: &'static str,
    pub details: String,
}

impl Mismatch {
    /// Whether a shorter kernel shows the same failure, and has not just been broken.
    pub fn is_like(&self, other: &Self) -> bool {
        self.what == other.what && self.what != BAD_SOURCE
    }
}

fn mismatch(what: &'static str, details: impl ToString) -> Mismatch {
    Mismatch { what, details: details.to_string() }
}

/// Kernels built for a device and for the interpreter.
pub struct Built {
    program: Program,
    reference: Compilation,
}

pub struct Device {
    pub ctx: Context,
    /// One for each parameter.
    fences: Vec<Fence>,
    pub launches: u64,
    pub faults: u64,
}

pub fn source(kernels: &[Kernel]) -> String {
    PRELUDE.to_owned() + &kernels.iter().map(Kernel::text).collect::<String>()
}

impl Device {
    pub fn open(name: &str) -> Self {
        Self { ctx: Context::open(name).unwrap(), fences: Vec::new(), launches: 0, faults: 0 }
    }

    pub fn build(&self, kernels: &[Kernel], switches: &str) -> Result<Built, Mismatch> {
        let source = Source::new(source(kernels)).uncached();
        let reference =
            Compilation::new(source.clone().options("-w -D INTERPRETED"), self.ctx.info().target);
        let reference = reference.map_err(|error| mismatch(front_end_failure(&error), error))?;
        let program = self.ctx.build(source.options("-w").debug(switches)).wait();
        Ok(Built { program: program.map_err(|error| mismatch("no code", error))?, reference })
    }

    /// Runs each launch twice: on the variant that is ready, and on the one that it then asks for.
    pub fn check(&mut self, built: &Built, kernel: &Kernel) -> Result<(), Mismatch> {
        let compiled = built.program.dynamic_kernel(&kernel.name());
        let compiled = compiled.map_err(|error| mismatch("no code", error))?;
        let mut rng = Rng::with_seed(!kernel.seed);
        for number in 0..kernel.shape.launches(kernel.seed) {
            let launch = kernel.shape.launch(compiled.signature(), &mut rng);
            let side = if rng.bool() { Side::Front } else { Side::Back };
            let mut expected = launch.arguments.clone();
            let faults =
                built.reference.interpret(&kernel.name(), launch.grid(), &mut expected).unwrap();
            for variant in ["ready", "requested"] {
                let fault = self.run(&compiled, kernel.shape.aliases, &launch, side);
                let compared = fault.and_then(|fault| {
                    compare_faults(fault, &faults)?;
                    self.compare_memory(compiled.signature(), &expected, faults.is_empty())
                });
                compared.map_err(|Mismatch { what, details }| {
                    let launch = describe(compiled.signature(), &launch);
                    mismatch(
                        what,
                        format!(
                            "{details}\nlaunch {number}, {variant} variant, {side:?}: {launch}"
                        ),
                    )
                })?;
                compiled.optimised().wait();
                self.launches += 1;
                self.faults += u64::from(!faults.is_empty());
            }
            if compiled.variant_count() == 0 {
                return Err(mismatch("no variant", "the first launch's variant did not compile"));
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        kernel: &cruller::Kernel,
        aliases: bool,
        launch: &Launch,
        side: Side,
    ) -> Result<Option<Fault>, Mismatch> {
        let params = &kernel.signature().params;
        self.fences.resize_with(params.len(), || Fence::new(&self.ctx));
        let mut args = kernel.args();
        for ((param, bytes), fence) in params.iter().zip(&launch.arguments).zip(&mut self.fences) {
            let argument = match (param.kind, param.name.as_str()) {
                (_, "again") if aliases => SameAs(0).into(),
                (_, "again") => Null.into(),
                (ParamKind::Value, _) => Arg::bytes(bytes),
                (ParamKind::Local, _) => Arg::untyped(Local::<u8>::new(bytes.len())),
                _ => Arg::untyped(fence.place(bytes, side)),
            };
            args.set(param.name.as_str(), argument).unwrap();
        }
        let event = self.ctx.queue().launch(kernel, launch.grid(), args);
        match event.and_then(|event| event.with_timeout(PATIENCE).wait()) {
            Ok(()) => Ok(None),
            Err(error) => error.fault().cloned().map(Some).ok_or(mismatch("failed launch", &error)),
        }
    }

    /// After a fault, only what is read-only has contents to compare.
    fn compare_memory(
        &self,
        signature: &Signature,
        expected: &[Vec<u8>],
        finished: bool,
    ) -> Result<(), Mismatch> {
        for ((param, expected), fence) in signature.params.iter().zip(expected).zip(&self.fences) {
            if matches!(param.kind, ParamKind::Value | ParamKind::Local) || param.name == "again" {
                continue;
            }
            if !fence.is_intact(&self.ctx) {
                return Err(mismatch("dead canary", format!("beside `{}`", param.name)));
            }
            if finished || param.kind == ParamKind::ReadOnly {
                let actual = fence.contents().ok_or(mismatch("poison", &param.name))?;
                compare_bytes(&param.name, actual, expected)?;
            }
        }
        Ok(())
    }
}

fn front_end_failure(error: &cruller::Error) -> &'static str {
    if error.to_string().contains("error:") { BAD_SOURCE } else { "no lane IR" }
}

pub fn compare_bytes(name: &str, actual: &[u8], expected: &[u8]) -> Result<(), Mismatch> {
    let mut words = actual.chunks(4).zip(expected.chunks(4)).enumerate();
    let Some((at, (actual, expected))) = words.find(|(_, (a, b))| a != b) else { return Ok(()) };
    let others = words.filter(|(_, (a, b))| a != b).count();
    let details = format!(
        "word {at} of `{name}` is {actual:02x?}, not {expected:02x?}; {others} more differ"
    );
    Err(mismatch("wrong value", details))
}

/// The fault must be some item's first, in every detail that does not depend on addresses.
fn compare_faults(actual: Option<Fault>, expected: &[Fault]) -> Result<(), Mismatch> {
    let Some(mut actual) = actual else {
        return expected.first().map_or(Ok(()), |fault| Err(mismatch("missed fault", fault)));
    };
    actual.name = actual.name.map(|name| name.replace("again", "out"));
    let Some(own) = expected.iter().find(|fault| fault.work_item == actual.work_item) else {
        let what = if expected.is_empty() { "false fault" } else { "wrong item" };
        return Err(mismatch(what, actual));
    };
    if actual.kind == FaultKind::WildPointer {
        actual.byte_offset = own.byte_offset;
    }
    if actual == *own {
        Ok(())
    } else {
        Err(mismatch("wrong fault", format!("{actual}\nnot {own}")))
    }
}

pub fn describe(signature: &Signature, launch: &Launch) -> String {
    let Launch { global, group, offset, arguments } = launch;
    let argument = |(param, bytes): (&Param, &Vec<u8>)| match bytes[..].try_into() {
        Ok(word) if param.kind == ParamKind::Value => {
            format!("{} = {}", param.name, u32::from_le_bytes(word))
        }
        _ => format!("{}[{}]", param.name, bytes.len() / param.data.size as usize),
    };
    let arguments: Vec<String> = signature.params.iter().zip(arguments).map(argument).collect();
    format!("{global:?} from {offset:?} in {group:?}; {}", arguments.join(", "))
}
