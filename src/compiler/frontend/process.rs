//! clang's process: its limits, and a spare one that is started ahead of need.
//!
//! Three quarters of a short run go to loading clang's libraries. So each run starts a spare, which
//! loads them and then waits to read its arguments from a pipe. If no run wants it soon, it is ended.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Gid, Uid, getegid, geteuid, getgid, getgroups, getuid};

use crate::os::sync::Mutex;
use crate::os::{self, Child, CloseOnFork, Command, MemoryFile, PerProcess};

/// A few lines of macros, or a file that never ends, can keep clang busy for ever.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// The path by which clang reads the first of an invocation's files.
pub const FIRST_FILE: &str = "/proc/self/fd/0";
const MAX_MEMORY: u64 = 4 << 30;
const SPARE_LIFE: Duration = Duration::from_secs(2);
const PIPE_BYTES: usize = 64 << 10;

static SPARE: PerProcess<Mutex<Option<Spare>>> = PerProcess::new(Mutex::default);

/// What clang is asked to do.
pub struct Invocation<'a> {
    pub program: &'a Path,
    pub arguments: Vec<OsString>,
    /// Text that clang finds at these paths, whatever is on disk. No path may have a `;`.
    pub files: Vec<(PathBuf, &'a str)>,
}

/// What clang left.
#[derive(Debug, PartialEq)]
pub struct Output {
    /// It is not known if the process ignores `SIGCHLD`, or reaps every child itself.
    pub status: Option<ExitStatus>,
    pub product: Vec<u8>,
    pub messages: String,
}

/// Runs clang. It gives `None` if clang passed the deadline.
pub fn run(invocation: &Invocation<'_>) -> io::Result<Option<Output>> {
    let environment = Environment::now(invocation)?;
    let spare = SPARE.lock().take();
    let output = match spare.and_then(|spare| spare.run(&environment, invocation)) {
        Some(output) => output,
        None => environment.run(invocation)?,
    };
    if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        _ = os::spawn("cruller-clang", os::STACK_BYTES, || keep_spare(environment));
    }
    Ok(output)
}

/// Returns once the spare has ended, since a child dies with the thread that started it.
fn keep_spare(environment: Environment) {
    let (alive, ended) = mpsc::channel();
    let mut slot = SPARE.lock();
    if slot.is_some() {
        return;
    }
    *slot = Spare::start(environment, alive).ok();
    drop(slot);
    while ended.recv_timeout(SPARE_LIFE) == Err(RecvTimeoutError::Timeout) {
        let unwanted = SPARE.lock().take_if(|spare| spare.start.elapsed() >= SPARE_LIFE);
        drop(unwanted);
    }
}

/// All that a new process takes from this one.
#[derive(PartialEq)]
struct Environment {
    program: PathBuf,
    folder: Option<PathBuf>,
    variables: Vec<OsString>,
    users: [Uid; 2],
    groups: Vec<Gid>,
    files: usize,
}

impl Environment {
    fn now(invocation: &Invocation<'_>) -> io::Result<Self> {
        let assignment = |name| {
            let mut text = OsString::from(format!("{name}="));
            text.push(env::var_os(name)?);
            Some(text)
        };
        Ok(Self {
            program: invocation.program.metadata().map(|_| invocation.program.into())?,
            folder: env::current_dir().ok(),
            variables: ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(assignment).collect(),
            users: [getuid(), geteuid()],
            groups: [vec![getgid(), getegid()], getgroups().unwrap_or_default()].concat(),
            files: invocation.files.len(),
        })
    }

    fn run(&self, invocation: &Invocation<'_>) -> io::Result<Option<Output>> {
        let files = Files::new(self.files)?;
        self.start(&files.fill(invocation)?, &files, None)?.finish()
    }

    fn start(
        &self,
        arguments: &[OsString],
        files: &Files,
        pipe: Option<BorrowedFd<'_>>,
    ) -> io::Result<Clang> {
        let ((product, out), (messages, err)) = (CloseOnFork::pipe()?, CloseOnFork::pipe()?);
        let command = Command {
            program: &self.program,
            arguments,
            variables: &self.variables,
            standard: [files.0[0].as_fd(), out.as_fd(), err.as_fd()],
            others: &files.0[1..].iter().map(AsFd::as_fd).chain(pipe).collect::<Vec<_>>(),
            max_data_bytes: MAX_MEMORY,
        };
        // The program's own file has been found already.
        let child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its interpreter does not exist"),
            _ => error,
        })?;
        Ok(Clang { pipes: [product, messages], child })
    }
}

/// The files that clang inherits. It could not open ours once this process has changed its user.
struct Files(Vec<MemoryFile>);

impl Files {
    fn new(count: usize) -> io::Result<Self> {
        (0..count).map(|_| MemoryFile::new()).collect::<Result<_, _>>().map(Self)
    }

    /// Writes the invocation's text, and returns all its arguments.
    fn fill(&self, invocation: &Invocation<'_>) -> io::Result<Vec<OsString>> {
        let mut arguments = invocation.arguments.clone();
        for (index, (file, (path, text))) in self.0.iter().zip(&invocation.files).enumerate() {
            file.fill(text.as_bytes())?;
            let inherited = if index == 0 { FIRST_FILE.into() } else { path_in_child(file) };
            let mapping = [path.as_os_str(), inherited.as_ref()].join(";".as_ref());
            arguments.extend(["-Xclang".into(), "-remap-file".into(), "-Xclang".into(), mapping]);
        }
        Ok(arguments)
    }
}

fn path_in_child(inherited: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", inherited.as_fd().as_raw_fd())
}

/// A clang that waits for its arguments.
struct Spare {
    /// Dropped first: a spare that this process may no longer kill then gets none, and quits.
    writer: CloseOnFork,
    clang: Clang,
    files: Files,
    environment: Environment,
    /// clang opens the pipe by this name, as its response file.
    path: String,
    start: Instant,
    _alive: Sender<()>,
}

impl Spare {
    fn start(environment: Environment, _alive: Sender<()>) -> io::Result<Self> {
        let ((reader, writer), files) = (CloseOnFork::pipe()?, Files::new(environment.files)?);
        // Arguments that do not fit the pipe then fail to go in, and cannot block.
        rustix::io::ioctl_fionbio(&writer, true)?;
        let path = path_in_child(&reader);
        let clang =
            environment.start(&[format!("@{path}").into()], &files, Some(reader.as_fd()))?;
        Ok(Self { writer, clang, files, environment, path, start: Instant::now(), _alive })
    }

    /// As [`run`], or `None` if the spare cannot serve, and a new process should be tried.
    fn run(self, environment: &Environment, invocation: &Invocation<'_>) -> Option<Option<Output>> {
        (self.environment == *environment && self.clang.child.is_running()).then_some(())?;
        let response: Vec<u8> = self.files.fill(invocation).ok()?.iter().flat_map(quoted).collect();
        (rustix::io::write(&self.writer, &response) == Ok(response.len())).then_some(())?;
        drop(self.writer);
        let output = self.clang.finish().ok()?;
        // A wrapper round clang may hide the pipe.
        let names_pipe = |it: &Output| it.product.is_empty() && it.messages.contains(&self.path);
        (!output.as_ref().is_some_and(names_pipe)).then_some(output)
    }
}

/// One line of a response file.
fn quoted(word: &OsString) -> Vec<u8> {
    let escaped = |&byte| br#"\""#.contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    [b'"'].into_iter().chain(word.as_bytes().iter().flat_map(escaped)).chain(*b"\"\n").collect()
}

struct Clang {
    /// Its standard output and error.
    pipes: [CloseOnFork; 2],
    child: Child,
}

impl Clang {
    /// Collects its outputs, or kills it at the deadline.
    fn finish(self) -> io::Result<Option<Output>> {
        let (start, mut outputs) = (Instant::now(), [Vec::new(), Vec::new()]);
        let mut open: Vec<_> = self.pipes.iter().zip(&mut outputs).collect();
        while !open.is_empty() {
            let Some(left) = DEADLINE.checked_sub(start.elapsed()) else { return Ok(None) };
            let watch = |(pipe, _): &(_, _)| PollFd::new(*pipe, PollFlags::IN);
            let mut watched: Vec<_> = open.iter().map(watch).collect();
            match poll(&mut watched, left.try_into().ok().as_ref()) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if let Some(ready) = watched.iter().position(|it| !it.revents().is_empty()) {
                let (pipe, bytes) = &mut open[ready];
                bytes.reserve(PIPE_BYTES);
                if retry_on_intr(|| rustix::io::read(*pipe, spare_capacity(bytes)))? == 0 {
                    open.remove(ready);
                }
            }
        }
        let [mut product, messages] = outputs;
        product.shrink_to_fit();
        let messages = String::from_utf8_lossy(&messages).into_owned();
        Ok(Some(Output { status: self.child.wait(), product, messages }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::Toolchain;

    #[test]
    fn a_spare_takes_each_argument_as_it_is() {
        let arguments = ["-E", "-P", "-x", "c", r#"-DA="a b" 'c' \"é @d"#, FIRST_FILE];
        let files =
            vec![(FIRST_FILE.into(), "#include \"/b.h\"\nA B"), ("/b.h".into(), "#define B 2")];
        let program = &Toolchain::find().unwrap().clang;
        let invocation =
            Invocation { program, arguments: arguments.map(OsString::from).into(), files };
        let now = || Environment::now(&invocation).unwrap();
        let spare = |environment| Spare::start(environment, mpsc::channel().0).unwrap();
        let early = spare(now()).run(&now(), &invocation).unwrap().unwrap();
        assert_eq!(early, now().run(&invocation).unwrap().unwrap());
        assert_eq!(early.product.trim_ascii(), r#""a b" 'c' \"é @d 2"#.as_bytes());

        assert!(
            spare(Environment { folder: Some("/".into()), ..now() })
                .run(&now(), &invocation)
                .is_none()
        );
    }
}
