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

const MAX_SOURCE_BYTES: usize = 16 << 20;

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
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=int-conversion",
    "-Wno-error=implicit-int",
    "-Wno-error=return-mismatch",
    "-cl-kernel-arg-info",
    "-U__NVPTX__",
    "-U__PTX__",
    "-emit-llvm",
    "-c",
    "-o-",
];
const FRONT_END_ARGUMENTS: [&str; 3] =
    ["-disable-llvm-passes", "-disable-lifetime-markers", "-debug-info-kind=standalone"];

/// What clang made of a source that it accepted.
pub struct Translation {
    pub bitcode: Vec<u8>,
    pub warnings: String,
    pub includes: Includes,
}

/// The first half of the front end. It needs no LLVM in this process.
pub fn translate(source: Source<'_>, target: Target) -> Result<Translation, CompileError> {
    if source.texts().map(str::len).sum::<usize>() > MAX_SOURCE_BYTES {
        return Err(CompileError::Source(format!(
            "{}: the source is larger than {} MiB",
            source.name,
            MAX_SOURCE_BYTES >> 20
        )));
    }
    let prelude = features::prelude(source, target)?;
    let (headers, options) = (Headers::of(source)?, clang_arguments(source.options)?);
    let text = source.text.trim_start_matches('\u{feff}');
    let name: String = source.name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    let input = format!("{prelude}#line 1 \"{name}\"\n{text}\n");
    let tools = Toolchain::find()?;
    let invocation = Invocation {
        program: &tools.clang,
        arguments: arguments(target, &options).chain(headers.flags()).collect(),
        files: [&[(headers.main.clone(), input.as_str())], &headers.given[..]].concat(),
    };
    let Some(Output { status, product: bitcode, messages }) =
        process::run(&invocation).map_err(|error| tools.unusable(Tool::Clang, &error))?
    else {
        return Err(CompileError::Source(format!(
            "{}: clang did not finish within {DEADLINE:?}",
            source.name
        )));
    };
    let asked = options.iter().filter_map(|it| it.strip_prefix("-I")).map(Path::new);
    let folders: Vec<_> = asked.chain(headers.homes.iter().map(PathBuf::as_path)).collect();
    let (mut includes, messages) = Includes::split(&messages, &folders);
    headers.given.iter().for_each(|(path, _)| _ = includes.read.remove(path));
    let messages = messages.trim_end().to_owned();
    // clang writes bitcode only if it succeeds, and counts the errors only of a source that it read.
    let is_rejected =
        messages.lines().any(|line| line.contains(" error") && line.ends_with(" generated."));
    match status.map(|status| status.code()) {
        Some(Some(0)) | None if !bitcode.is_empty() => {
            Ok(Translation { bitcode, warnings: messages, includes })
        }
        Some(Some(1)) | None if is_rejected => {
            Err(CompileError::Source(features::explain(messages)))
        }
        _ => {
            let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
            let cause = messages.lines().find(|line| line.to_lowercase().contains("error"));
            let cause = cause.or(messages.lines().next()).unwrap_or("it gave no output");
            Err(CompileError::Toolchain(format!(
                "clang failed on {}{status}: {cause}",
                source.name
            )))
        }
    }
}

fn arguments(target: Target, options: &[String]) -> impl Iterator<Item = OsString> {
    let passed =
        FRONT_END_ARGUMENTS.map(String::from).into_iter().chain([features::extensions(target)]);
    let passed = passed.flat_map(|argument| ["-Xclang".into(), argument.into()]);
    let fixed = ARGUMENTS.iter().chain(&TRACE).map(OsString::from);
    fixed.chain(passed).chain(options.iter().map(OsString::from))
}
