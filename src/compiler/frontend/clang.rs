//! Runs clang, which turns the source into LLVM bitcode and optimises nothing.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::features;
use super::headers::Headers;
use super::includes::{Includes, TRACE};
use super::options::{clang_arguments, include_folder};
use crate::binary::Target;
use crate::compiler::toolchain::CLANG;
use crate::compiler::{CompileError, Source};

/// A few lines of macros, or a file that never ends, can keep clang busy for ever.
const DEADLINE: Duration = Duration::from_secs(60);
const MAX_MEMORY: u64 = 4 << 30;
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
    let failed = |error: io::Error| CLANG.missing(error);
    let prelude = features::prelude(source, target)?;
    let headers = Headers::open(source.headers)?;
    let mut command = command(source, target, &headers)?;
    let mut child = command.spawn().map_err(failed)?;
    // Without the limit clang still works, so a refusal is no reason to stop.
    let limit = Rlimit { current: Some(MAX_MEMORY), maximum: Some(MAX_MEMORY) };
    _ = prlimit(Some(Pid::from_child(&child)), Resource::Data, limit);
    let text = source.text.trim_start_matches('\u{feff}');
    let name: String = source.name.bytes().map(|byte| format!("\\{byte:03o}")).collect();
    let output =
        communicate(&mut child, format!("{prelude}#line 1 \"{name}\"\n{text}\n").as_bytes());
    let status = child.wait().map_err(failed)?;
    let Some((bitcode, messages)) = output.map_err(failed)? else {
        return Err(CompileError::Source(format!(
            "{}: clang did not finish within {DEADLINE:?}",
            source.name
        )));
    };
    let flags = command.get_args().filter_map(|flag| flag.to_str()?.strip_prefix("-I"));
    let folders: Vec<_> = flags.map(Path::new).collect();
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

fn command(source: Source<'_>, target: Target, headers: &Headers) -> Result<Command, CompileError> {
    let mut command = Command::new(CLANG.place());
    let extensions = features::extensions(target);
    let passed = FRONT_END_ARGUMENTS.into_iter().chain([extensions.as_str()]);
    let folder =
        Path::new(source.name).parent().and_then(Path::to_str).filter(|folder| !folder.is_empty());
    let kept =
        ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    command.env_clear().envs(kept);
    command.args(ARGUMENTS).args(TRACE).args(passed.flat_map(|argument| ["-Xclang", argument]));
    command
        .args(folder.map(include_folder).transpose()?)
        .args(clang_arguments(source.options)?)
        .args(headers.flags())
        .arg("-");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// Feeds `input` to the child and returns its two outputs, or kills it at the deadline.
fn communicate(child: &mut Child, input: &[u8]) -> io::Result<Option<(Vec<u8>, Vec<u8>)>> {
    fn drain(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
        Ok(bytes)
    }
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        let messages = scope.spawn(move || drain(stderr));
        scope.spawn(move || {
            // clang reads all its input before it writes code. If it quits early, its messages say why.
            _ = stdin.map(|mut stdin| stdin.write_all(input));
            sender.send(drain(stdout))
        });
        let Ok(bitcode) = receiver.recv_timeout(DEADLINE) else {
            return child.kill().map(|()| None);
        };
        let messages = messages.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(Some((bitcode?, messages?)))
    })
}
