//! clang's process: its limits, and a spare one that is started ahead of need.
//!
//! Three quarters of a short run go to loading clang's libraries. So each run starts a spare, which
//! loads them and then waits to read its arguments from a pipe. If no run wants it soon, it is ended.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{self, Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::compiler::toolchain::CLANG;

/// A few lines of macros, or a file that never ends, can keep clang busy for ever.
pub const DEADLINE: Duration = Duration::from_secs(60);
const MAX_MEMORY: u64 = 4 << 30;
const SPARE_LIFE: Duration = Duration::from_secs(2);

static SPARE: Mutex<Option<Spare>> = Mutex::new(None);
static TAKEN: Condvar = Condvar::new();

/// Runs clang on `input`. It gives `None` if clang passed the deadline.
pub fn run(arguments: &[String], input: &[u8]) -> io::Result<Option<Output>> {
    let setting = Setting::now();
    let spare = SPARE.lock().take();
    TAKEN.notify_all();
    let output = match spare.and_then(|spare| spare.run(&setting, arguments, input)) {
        Some(output) => output,
        None => setting.start(arguments)?.finish(input)?,
    };
    if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        _ = thread::Builder::new().name("cruller-clang".into()).spawn(|| keep_spare(setting));
    }
    Ok(output)
}

fn keep_spare(setting: Setting) {
    let mut slot = SPARE.lock();
    if slot.is_none() {
        *slot = Spare::start(setting).ok();
        if TAKEN.wait_for(&mut slot, SPARE_LIFE).timed_out() {
            *slot = None;
        }
    }
}

/// All that a new process takes from this one.
#[derive(PartialEq)]
struct Setting {
    program: PathBuf,
    folder: Option<PathBuf>,
    variables: Vec<(&'static str, OsString)>,
}

impl Setting {
    fn now() -> Self {
        let value = |name| Some((name, env::var_os(name)?));
        let variables = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(value).collect();
        Self { program: CLANG.place(), folder: env::current_dir().ok(), variables }
    }

    fn start(&self, arguments: &[String]) -> io::Result<Clang> {
        let mut command = Command::new(&self.program);
        command.args(arguments).env_clear().envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn()?;
        // Without the limit clang still works, so a refusal is no reason to stop.
        let limit = Rlimit { current: Some(MAX_MEMORY), maximum: Some(MAX_MEMORY) };
        _ = prlimit(Some(Pid::from_child(&child)), Resource::Data, limit);
        Ok(Clang(child))
    }
}

/// A clang that waits for its arguments. If this process ends first, it gets none and quits.
struct Spare {
    clang: Clang,
    setting: Setting,
    /// clang opens this as its response file, by the name in `path`.
    _reader: PipeReader,
    writer: PipeWriter,
    path: String,
}

impl Spare {
    fn start(setting: Setting) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // Arguments that do not fit the pipe then fail to go in, and cannot block.
        rustix::io::ioctl_fionbio(&writer, true)?;
        let path = format!("/proc/{}/fd/{}", process::id(), reader.as_raw_fd());
        let clang = setting.start(&[format!("@{path}")])?;
        Ok(Self { clang, setting, _reader: reader, writer, path })
    }

    /// As [`run`], unless a new process might do better.
    fn run(
        mut self,
        setting: &Setting,
        arguments: &[String],
        input: &[u8],
    ) -> Option<Option<Output>> {
        let quote =
            |word: &String| format!("\"{}\"\n", word.replace('\\', r"\\").replace('"', "\\\""));
        (self.setting == *setting && self.clang.0.try_wait().ok()?.is_none()).then_some(())?;
        self.writer.write_all(arguments.iter().map(quote).collect::<String>().as_bytes()).ok()?;
        drop(self.writer);
        let output = self.clang.finish(input).ok()?;
        // A wrapper round clang, or a sandbox, may hide the pipe.
        let names_pipe = |it: &Output| String::from_utf8_lossy(&it.stderr).contains(&self.path);
        (!output.as_ref().is_some_and(|it| !it.status.success() && names_pipe(it)))
            .then_some(output)
    }
}

/// A child that does not outlive its handle.
struct Clang(Child);

impl Clang {
    /// Feeds it `input` and collects its outputs, or kills it at the deadline.
    fn finish(mut self, input: &[u8]) -> io::Result<Option<Output>> {
        fn drain(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
            Ok(bytes)
        }
        let child = &mut self.0;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            let messages = scope.spawn(move || drain(stderr));
            scope.spawn(move || {
                // clang reads all its input before it writes. If it quits early, its messages say why.
                _ = stdin.map(|mut stdin| stdin.write_all(input));
                sender.send(drain(stdout))
            });
            let Ok(stdout) = receiver.recv_timeout(DEADLINE) else {
                return child.kill().map(|()| None);
            };
            let stderr = messages.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(Some(Output { stdout: stdout?, stderr: stderr?, status: child.wait()? }))
        })
    }
}

impl Drop for Clang {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spare_takes_each_argument_as_it_is() {
        let arguments = ["-E", "-P", "-x", "c", r#"-DA="a b" 'c' \"é @d"#, "-"].map(String::from);
        let spare = Spare::start(Setting::now()).unwrap();
        let early = spare.run(&Setting::now(), &arguments, b"A").unwrap().unwrap();
        let fresh = Setting::now().start(&arguments).unwrap().finish(b"A").unwrap().unwrap();
        assert!(early == fresh && early.stdout.starts_with(b"\"a b\" 'c'"), "{early:?}");

        let moved = Setting { folder: Some("/".into()), ..Setting::now() };
        assert!(Spare::start(moved).unwrap().run(&Setting::now(), &arguments, b"").is_none());
    }
}
