//! Runs clang, which turns the source into LLVM bitcode and optimises nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::features;
use super::headers::Headers;
use super::includes::{Includes, TRACE};
use super::options::clang_arguments;
use super::process::{self, DEADLINE, Invocation, Output};
use crate::binary::Target;
use crate::compiler::toolchain::{Tool, Toolchain};
use crate::compiler::{CompileError, Source};

const ARGUMENTS: &[&str] = &[
    "-x",
    "cl",
    "-cl-std=CL3.0",
    "-target",
    "nvptx64--",
    "-O2",
    "-g",
    "-gdwarf-5",
    "-gembed-source",
    "-fdebug-compilation-dir=.",
    "-fno-discard-value-names",
    "-fno-finite-loops",
    "-fno-strict-aliasing",
    "-fno-crash-diagnostics",
    "-Wno-builtin-macro-redefined",
    "-Wno-unknown-warning-option",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=int-conversion",
    "-Wno-error=implicit-int",
    "-Wno-error=return-mismatch",
    "-cl-kernel-arg-info",
    "-U__NVPTX__",
    "-U__PTX__",
    "-o-",
];
const FRONT_END_ARGUMENTS: [&str; 3] =
    ["-disable-llvm-passes", "-disable-lifetime-markers", "-debug-info-kind=standalone"];

/// What one run of clang does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Compile,
    /// Gives text that has every macro's definition, and all of clang's own header.
    Preprocess,
    CompilePreprocessed,
}

impl Stage {
    const fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Compile => &["-emit-llvm", "-c"],
            Self::Preprocess => &["-E", "-dD", "-w", "-Qunused-arguments"],
            Self::CompilePreprocessed => {
                &["-emit-llvm", "-c", "-cl-no-stdinc", "-Xclang", "-fdeclare-opencl-builtins"]
            }
        }
    }
}

/// What clang made of a text that it read to the end.
pub struct Reading {
    /// Bitcode or preprocessed text, or `None` if the text has errors.
    pub product: Option<Vec<u8>>,
    pub messages: String,
    pub includes: Includes,
}

/// Runs clang for one source.
pub struct Clang<'a> {
    name: &'a str,
    target: Target,
    headers: Headers<'a>,
    /// The user's options, as clang takes them.
    pub options: Vec<String>,
}

impl<'a> Clang<'a> {
    pub fn new(source: Source<'a>, target: Target) -> Result<Self, CompileError> {
        let (headers, options) = (Headers::of(source)?, clang_arguments(source.options)?);
        Ok(Self { name: source.name, target, headers, options })
    }

    /// Has clang read `input`, which stands where the source does.
    pub fn read(&self, input: &str, stage: Stage) -> Result<Reading, CompileError> {
        let (Self { name, headers, options, .. }, tools) = (self, Toolchain::find()?);
        let invocation = Invocation {
            program: &tools.clang,
            arguments: self.arguments(stage).chain(headers.flags()).collect(),
            files: [&[(headers.main.clone(), input)], &headers.given[..]].concat(),
        };
        let output = process::run(&invocation).map_err(|it| tools.unusable(Tool::Clang, &it))?;
        let late = || format!("{name}: clang did not finish within {DEADLINE:?}");
        let Output { status, product, messages } =
            output.ok_or_else(|| CompileError::Source(late()))?;
        let asked = options.iter().filter_map(|it| it.strip_prefix("-I")).map(Path::new);
        let folders: Vec<_> = asked.chain(headers.homes.iter().map(PathBuf::as_path)).collect();
        let (mut includes, messages) = Includes::split(&messages, &folders);
        headers.given.iter().for_each(|(path, _)| _ = includes.read.remove(path));
        let messages = messages.trim_end().to_owned();
        // clang counts the errors only of a source that it read.
        let is_rejected =
            messages.lines().any(|line| line.contains(" error") && line.ends_with(" generated."));
        let product = match status.map(|status| status.code()) {
            Some(Some(1)) | None if is_rejected => None,
            Some(Some(0)) | None if !product.is_empty() => Some(product),
            _ => {
                let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
                let cause = messages.lines().find(|line| line.to_lowercase().contains("error"));
                let cause = cause.or(messages.lines().next()).unwrap_or("it gave no output");
                let reason = format!("clang failed on {name}{status}: {cause}");
                return Err(CompileError::Toolchain(reason));
            }
        };
        Ok(Reading { product, messages, includes })
    }

    fn arguments(&self, stage: Stage) -> impl Iterator<Item = OsString> {
        let extensions = features::extensions(self.target);
        let passed = FRONT_END_ARGUMENTS.map(String::from).into_iter().chain([extensions]);
        let passed = passed.flat_map(|argument| ["-Xclang".into(), argument.into()]);
        let fixed = ARGUMENTS.iter().chain(stage.flags()).chain(&TRACE).map(OsString::from);
        let is_expanded =
            move |option: &&String| stage == Stage::CompilePreprocessed && option.starts_with("-D");
        let options = self.options.iter().filter(move |option| !is_expanded(option));
        fixed.chain(passed).chain(options.map(OsString::from))
    }
}
