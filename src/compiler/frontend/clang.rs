//! Runs clang, which turns the source into LLVM bitcode and optimises nothing.

use std::path::Path;

use super::features;
use super::headers::Headers;
use super::includes::{Includes, TRACE};
use super::options::{clang_arguments, include_folder};
use super::process::{self, DEADLINE};
use crate::binary::Target;
use crate::compiler::toolchain::CLANG;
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
    let headers = Headers::open(source.headers)?;
    let arguments = arguments(source, target, &headers)?;
    let text = source.text.trim_start_matches('\u{feff}');
    let name: String = source.name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    let input = format!("{prelude}#line 1 \"{name}\"\n{text}\n");
    let Some(output) =
        process::run(&arguments, input.as_bytes()).map_err(|why| CLANG.missing(why))?
    else {
        return Err(CompileError::Source(format!(
            "{}: clang did not finish within {DEADLINE:?}",
            source.name
        )));
    };
    let (status, bitcode, messages) = (output.status, output.stdout, output.stderr);
    let folders: Vec<_> =
        arguments.iter().filter_map(|it| it.strip_prefix("-I")).map(Path::new).collect();
    let (mut includes, messages) = Includes::split(&String::from_utf8_lossy(&messages), &folders);
    headers.remove_from(&mut includes);
    let messages = messages.trim_end().to_owned();
    match status.code() {
        Some(0) => Ok(Translation { bitcode, warnings: messages, includes }),
        Some(1) => Err(CompileError::Source(features::explain(messages))),
        _ => Err(CompileError::Toolchain(format!(
            "clang failed on {} ({status}): {}",
            source.name,
            messages.lines().next().unwrap_or("")
        ))),
    }
}

fn arguments(
    source: Source<'_>,
    target: Target,
    headers: &Headers,
) -> Result<Vec<String>, CompileError> {
    let extensions = features::extensions(target);
    let passed = FRONT_END_ARGUMENTS.into_iter().chain([extensions.as_str()]);
    let folder =
        Path::new(source.name).parent().and_then(Path::to_str).filter(|folder| !folder.is_empty());
    let passed = passed.flat_map(|argument| ["-Xclang", argument]);
    let fixed = ARGUMENTS.iter().copied().chain(TRACE).chain(passed).map(String::from);
    let searched = folder.map(include_folder).transpose()?;
    let given = clang_arguments(source.options)?.into_iter().chain(headers.flags());
    Ok(fixed.chain(searched).chain(given).chain(["-".into()]).collect())
}
