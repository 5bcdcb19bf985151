//! Runs a kernel called `run` on a device or on the reference interpreter.

use cruller::signature::ParamKind;
use cruller::{Arg, Compilation, Context, FaultKind, Grid, Local, Source};

/// The devices that need no hardware.
pub const DEVICES: [&str; 3] = ["cpu", "sim-gen9", "sim-gen12"];
/// The debug switches that select each kind of variant.
pub const VARIANTS: [&str; 2] = ["generic", "specialised,pack"];

#[derive(Clone, Debug)]
pub struct Launch {
    pub source: String,
    pub options: &'static str,
    pub global: [u32; 3],
    pub group: [u32; 3],
    /// The words of each value or buffer, or as many as a local argument has.
    pub arguments: Vec<Vec<u32>>,
}

/// The arguments afterwards, or the kind of fault.
pub type Outcome = Result<Vec<Vec<u32>>, FaultKind>;

impl Launch {
    pub fn of(source: &str, items: u32, arguments: &[&[u32]]) -> Self {
        let arguments = arguments.iter().map(|words| words.to_vec()).collect();
        Self {
            source: source.to_owned(),
            options: "",
            global: [items, 1, 1],
            group: [items.min(64), 1, 1],
            arguments,
        }
    }

    fn source(&self) -> Source {
        Source::new(&self.source).options(self.options)
    }

    fn grid(&self) -> Grid {
        let [global, group] =
            [self.global, self.group].map(|sizes| sizes.map(|size| size as usize));
        Grid::new(global).group(group)
    }

    pub fn interpret(&self, ctx: &Context) -> Outcome {
        let compilation = Compilation::new(self.source(), ctx.info().target).unwrap();
        let mut bytes: Vec<Vec<u8>> =
            self.arguments.iter().map(|words| bytemuck::pod_collect_to_vec(words)).collect();
        let faults = compilation.interpret("run", self.grid(), &mut bytes).unwrap();
        faults.first().map(|fault| fault.kind).map_or(
            Ok(bytes.iter().map(|bytes| bytemuck::pod_collect_to_vec(bytes)).collect()),
            Err,
        )
    }

    pub fn run(&self, ctx: &Context, variant: &str) -> Outcome {
        let program = ctx.build(self.source().debug(variant)).wait();
        let kernel = program
            .unwrap_or_else(|error| panic!("{error}\n{}", self.source))
            .dynamic_kernel("run")
            .unwrap();
        let mut buffers: Vec<_> =
            self.arguments.iter().map(|words| ctx.svm_from(words).unwrap()).collect();
        let mut args = kernel.args();
        for (position, (buffer, words)) in buffers.iter_mut().zip(&self.arguments).enumerate() {
            let argument = match kernel.signature().params[position].kind {
                ParamKind::Value => Arg::bytes(bytemuck::cast_slice(words)),
                ParamKind::Local => Arg::untyped(Local::<u32>::new(words.len())),
                ParamKind::ReadOnly => Arg::untyped(&*buffer),
                _ => Arg::untyped(buffer),
            };
            args.set(position, argument).unwrap();
        }
        match ctx.queue().launch(&kernel, self.grid(), args).unwrap().wait() {
            Ok(_) => {
                Ok(buffers.iter().map(|buffer| buffer.read().wait().unwrap().to_vec()).collect())
            }
            Err(error) => {
                Err(error.fault().unwrap_or_else(|| panic!("{error}\n{}", self.source)).kind)
            }
        }
    }
}

/// Makes a test of a function that takes a context, for each device.
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn without_hardware() {
                for device in crate::support::DEVICES {
                    super::$test(&cruller::Context::open(device).unwrap());
                }
            }

            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn nvidia() {
                super::$test(&cruller::Context::open("nvidia").unwrap());
            }
        }
    )*};
}
pub(crate) use on_every_device;

/// Makes tests of a function that takes a device's name and the vector widths to try on it.
macro_rules! at_each_width {
    ($check:ident) => {
        #[test]
        fn on_the_cpu() {
            $check("cpu", &[1, 3]);
        }

        #[test]
        fn on_gen9() {
            $check("sim-gen9", &[1, 2]);
        }

        #[test]
        fn on_gen12() {
            $check("sim-gen12", &[1, 4]);
        }

        #[test]
        #[ignore = "takes minutes"]
        fn wide_vectors() {
            $check("cpu", &[8, 16]);
        }

        #[test]
        #[ignore = "needs an NVIDIA GPU"]
        fn on_nvidia() {
            $check("nvidia", &[1, 2]);
        }
    };
}
pub(crate) use at_each_width;
