//! Compiling ahead of time, from the command line or a build script.

mod bindings;
mod names;
mod redact;
mod shapes;
mod twins;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::kernel::position;
use crate::api::signature::Signature;
use crate::api::{Error, Profile, Result, Source};
use crate::binary::{BundleContents, BundledKernel, BundledWide, CompiledKernel, Target};
use crate::compiler::CompileError;
use crate::program::{Precompiled, on_compiler_thread, precompile};
pub use shapes::LaunchShape;

/// Compiles a source to a [`Bundle`](crate::Bundle), which runs with no compiler. Its calls block.
///
/// In a build script, [`generate`](Self::generate) also writes typed functions for the kernels.
///
/// ```
/// use cruller::{Bundle, Bundler, Target};
///
/// let source = "kernel void clear(global int *data) { data[get_global_id(0)] = 0; }";
/// let (bytes, _warnings) = Bundler::new(source).targets([Target::Nvidia]).build()?;
///
/// // SAFETY: the compiler has just made these bytes.
/// let bundle = unsafe { Bundle::from_bytes(bytes) };
/// assert_eq!(bundle.targets()?, [Target::Nvidia]);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "call `build` or `generate`"]
pub struct Bundler {
    source: Source,
    targets: Vec<Target>,
    only: Option<String>,
    unchecked: bool,
    quotes_source: bool,
    shapes: Vec<LaunchShape>,
    profiles: Vec<Profile>,
}

/// A source, compiled for every target.
struct Made {
    programs: Vec<(Target, Vec<BundledKernel>)>,
    warnings: String,
    files: BTreeSet<PathBuf>,
}

impl Bundler {
    /// Starts with every kernel, for every target.
    pub fn new(source: impl Into<Source>) -> Self {
        let (source, targets) = (source.into(), Target::ALL.into());
        let (shapes, profiles) = Default::default();
        Self {
            source,
            targets,
            only: None,
            unchecked: false,
            quotes_source: true,
            shapes,
            profiles,
        }
    }

    /// Compiles for these targets alone. A processor also runs the code of any lower x86-64 level.
    pub fn targets(self, targets: impl IntoIterator<Item = Target>) -> Self {
        let wanted: Vec<_> = targets.into_iter().collect();
        Self { targets: Target::ALL.into_iter().filter(|it| wanted.contains(it)).collect(), ..self }
    }

    /// Leaves out every kernel but this one.
    pub fn only(self, kernel: impl Into<String>) -> Self {
        Self { only: Some(kernel.into()), ..self }
    }

    /// Adds a variant for launches of this shape, in the form that the cost model picks.
    pub fn shape(mut self, shape: LaunchShape) -> Self {
        self.shapes.push(shape);
        self
    }

    /// Adds the variants that a run used, as they were tuned.
    ///
    /// A target that no profile was recorded on gets variants for the same launches, in the forms
    /// that the cost model picks. A kernel's body may have changed since, but not its parameters.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.profiles.push(profile);
        self
    }

    /// Leaves out bounds checks. Only the unsafe [`from_bytes`](crate::Bundle::from_bytes) takes
    /// such a bundle.
    pub fn unchecked(self) -> Self {
        Self { unchecked: true, ..self }
    }

    /// Leaves out the text of the lines that can fault. A [`Fault`](crate::Fault) then gives the
    /// file and the line's number alone.
    pub fn without_source(self) -> Self {
        Self { quotes_source: false, ..self }
    }

    /// The bundle's bytes, and the compiler's warnings. Every kernel must compile for every target.
    pub fn build(&self) -> Result<(Vec<u8>, String)> {
        let made = self.make()?;
        Ok((BundleContents::write(!self.unchecked, &made.programs), made.warnings))
    }

    /// For a build script: writes the bundle and Rust code for it to `OUT_DIR`, and has cargo run
    /// the script again when the source or a header changes.
    ///
    /// [`include_kernels!`](crate::include_kernels) with the same `name` then declares:
    ///
    /// | Item | Is |
    /// |---|---|
    /// | `BUNDLE` | the bundle, for [`Context::load`](crate::Context::load) |
    /// | `Kernels` | made by `Kernels::try_from(program)`, with a typed method to launch each kernel |
    /// | a struct for each C struct that a kernel takes | its twin, with the padding spelled out |
    ///
    /// ```no_run
    /// cruller::Bundler::new(cruller::Source::from_file("src/scene.cl")?).generate("scene")?;
    /// # Ok::<(), cruller::Error>(())
    /// ```
    pub fn generate(&self, name: &str) -> Result<()> {
        let not_a_script =
            || refusal("`generate` is for build scripts, where OUT_DIR is set".into());
        let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(not_a_script)?);
        let made = self.make()?;
        for file in made.files.iter().filter(|file| file.is_file()) {
            // A line break would end the directive. No such file exists, so cargo always reruns.
            println!("cargo::rerun-if-changed={}", file.to_string_lossy().replace('\n', " "));
        }
        made.warnings.lines().for_each(|line| println!("cargo::warning={line}"));
        let code = bindings::write(name, &made.signatures()?);
        let bundle = BundleContents::write(!self.unchecked, &made.programs);
        write(&folder.join(format!("{name}.bundle")), &bundle)?;
        write(&folder.join(format!("{name}.rs")), code.as_bytes())
    }

    fn make(&self) -> Result<Made> {
        if self.targets.is_empty() {
            return Err(refusal("a bundle needs at least one target".into()));
        }
        let mut recipe = self.source.clone().into_recipe(self.unchecked)?;
        recipe.options.splice(..0, redact::OPTIONS.map(String::from));
        let further = |generic: &CompiledKernel| {
            // A profile's variant comes first, so that it is the one kept of two with the same facts.
            let profiled = shapes::profiled(&self.profiles, generic)?.into_iter().map(Ok);
            let named = self.shapes.iter().filter(|shape| shape.kernel == generic.signature.name);
            profiled.chain(named.map(|shape| shape.blueprint(generic))).collect()
        };
        let compile = || Ok(precompile(&recipe, &self.targets, self.only.as_deref(), &further));
        let results = on_compiler_thread(&recipe.name, compile)?;
        let some_compiled = results.iter().any(Result::is_ok);
        let files = BTreeSet::from([PathBuf::from(&recipe.name)]);
        let mut made = Made { programs: Vec::new(), warnings: String::new(), files };
        for (&target, result) in self.targets.iter().zip(results) {
            let Precompiled { mut kernels, signatures, warnings, headers } =
                result.map_err(|error| if some_compiled { blame(target, error) } else { error })?;
            let names = signatures.iter().map(|signature| &signature.name);
            let mut named = self.only.iter().chain(self.shapes.iter().map(|shape| &shape.kernel));
            named.try_for_each(|name| position(names.clone(), name).map(drop))?;
            let mut profiled = self.profiles.iter().flat_map(|profile| &profile.0.kernels);
            if let Some(kernel) = profiled.find(|it| names.clone().all(|name| *name != it.name)) {
                return Err(shapes::stale(&kernel.name, "the source has no such kernel".into()));
            }
            redact::kernels(&mut kernels, recipe.folder.as_deref(), self.quotes_source);
            made.programs.push((target, kernels));
            made.files.extend(headers);
            if made.warnings.is_empty() {
                made.warnings = warnings;
            }
        }
        Ok(made)
    }
}

impl Made {
    /// The kernels' signatures, which `#ifdef` might have made differ between targets.
    fn signatures(&self) -> Result<Vec<Signature>> {
        let of = |kernels: &[BundledKernel]| -> Vec<_> {
            // A wide kernel may write buffers that the other does not.
            let widest = |kernel: &BundledKernel| match &kernel.wide {
                BundledWide::Code(wide) => Signature::of(&wide.signature),
                _ => Signature::of(&kernel.generic.signature),
            };
            kernels.iter().map(widest).collect()
        };
        let declared = |kernels| of(kernels).into_iter().map(|it| (it.name, it.params));
        let (first, kernels) = &self.programs[0];
        match self.programs.iter().find(|(_, others)| declared(others).ne(declared(kernels))) {
            None => Ok(of(kernels)),
            Some((other, _)) => Err(refusal(format!(
                "the kernels or their parameters differ between {first} and {other}, so one set of \
                 Rust types cannot describe both"
            ))),
        }
    }
}

/// Says that `error` does not arise for every target, if the target is what caused it.
fn blame(target: Target, error: Error) -> Error {
    match error {
        Error::Compile(CompileError::Toolchain(_)) => error,
        Error::Compile(_) => {
            refusal(format!("{error}\nthis is for {target}; it compiles for other targets"))
        }
        _ => error,
    }
}

fn refusal(reason: String) -> Error {
    CompileError::Source(reason).into()
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::write(path, bytes)
        .map_err(|error| refusal(format!("could not write {}: {error}", path.display())))
}
