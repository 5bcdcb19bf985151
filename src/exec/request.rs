//! What a command will do, and the memory that it does it to.

use std::fmt;
use std::sync::Arc;

use super::buffer::{BufferUse, BufferUses, Mode, SubBuffer};
use super::command::Command;
use super::engine::Engine;
use super::replay::script::{Script, Unlent};
use super::replay::sequence::Sequence;
use super::report::printf::Transcript;
use crate::device::{Advice, DeviceError, Launch, Op, Rect, Span};

/// A checked operation that is ready to be enqueued.
pub struct Request {
    pub(super) engine: Arc<Engine>,
    pub(super) action: Action,
    pub(super) uses: BufferUses,
    pub(super) transcript: Option<Arc<Transcript>>,
}

#[derive(Default)]
pub enum Action {
    /// There are no bytes or work-items, which devices are not asked to handle.
    #[default]
    Nothing,
    One(Op),
    Replay(Arc<Sequence>),
    Deferred(Box<Deferred>),
}

/// A launch whose kernel is still being compiled.
pub struct Deferred {
    /// The kernel's name.
    pub name: String,
    /// It retires when the compiler has finished.
    pub compiled: Arc<Command>,
    /// Whether the launch may have several windows or bands, and whether it may print.
    pub may_have_steps: bool,
    pub may_print: bool,
    /// Makes the launch, after that.
    pub bind: Box<dyn FnOnce() -> Result<Box<Launch>, DeviceError> + Send>,
}

impl Request {
    /// Runs a kernel, or nothing. `buffers` are its arguments and whether each may be written.
    pub fn launch(
        engine: Arc<Engine>,
        launch: Option<Box<Launch>>,
        buffers: impl IntoIterator<Item = (SubBuffer, bool)>,
    ) -> Self {
        let mode = |written| if written { Mode::Update } else { Mode::Read };
        let uses =
            buffers.into_iter().map(|(sub_buffer, written)| sub_buffer.used_for(mode(written)).1);
        Self::new(engine, launch.map(Op::Launch), uses)
    }

    /// The same for a launch that is made later. `buffers` cover all that it could read and write.
    pub fn deferred(
        engine: Arc<Engine>,
        launch: Deferred,
        buffers: impl IntoIterator<Item = (SubBuffer, bool)>,
    ) -> Self {
        Self { action: Action::Deferred(launch.into()), ..Self::launch(engine, None, buffers) }
    }

    /// Copies between sub-buffers of one engine that have the same size and do not overlap.
    pub fn copy(from: SubBuffer, to: SubBuffer) -> Self {
        let (from, read) = from.used_for(Mode::Read);
        let mut request = Self::on(to, Mode::Overwrite, |to| Op::Copy { from, to });
        request.uses.extend((!read.is_empty()).then_some(read));
        request
    }

    /// Repeats `pattern`, whose size divides the sub-buffer's.
    pub fn fill(to: SubBuffer, pattern: Vec<u8>) -> Self {
        Self::on(to, Mode::Overwrite, |to| Op::Fill { to, pattern })
    }

    /// As [`copy`](Self::copy), between rectangles of one size that span their sub-buffers.
    pub fn copy_rect(from: (SubBuffer, Rect), to: (SubBuffer, Rect)) -> Self {
        let engine = to.0.engine().clone();
        let (from, read) = from.0.rows_used_for(from.1, Mode::Read);
        let (to, written) = to.0.rows_used_for(to.1, Mode::Overwrite);
        Self::new(engine, Some(Op::CopyRect { from, to }), [read, written])
    }

    /// As [`fill`](Self::fill), over a rectangle that spans its sub-buffer.
    pub fn fill_rect(to: (SubBuffer, Rect), pattern: Vec<u8>) -> Self {
        let engine = to.0.engine().clone();
        let (to, written) = to.0.rows_used_for(to.1, Mode::Overwrite);
        Self::new(engine, Some(Op::FillRect { to, pattern }), [written])
    }

    /// Tells the device how a sub-buffer will be used.
    pub fn advise(sub_buffer: SubBuffer, advice: Advice) -> Self {
        Self::on(sub_buffer, Mode::Hint, |span| Op::Advise(span, advice))
    }

    /// Readies a sub-buffer for the host to read, or to read and write.
    pub fn expose(sub_buffer: SubBuffer, write: bool) -> Self {
        let mode = if write { Mode::Exclusive } else { Mode::Read };
        Self::on(sub_buffer, mode, |span| Op::Expose { span, write })
    }

    /// Moves a sub-buffer to the device.
    pub fn migrate(sub_buffer: SubBuffer) -> Self {
        Self::on(sub_buffer, Mode::Read, Op::Migrate)
    }

    /// Releases the allocation that `sub_buffer` is the whole of.
    pub fn free(sub_buffer: SubBuffer) -> Self {
        let engine = sub_buffer.engine().clone();
        let (span, used) = sub_buffer.used_for(Mode::Overwrite);
        Self::new(engine, Some(Op::Free(span.memory)), [used])
    }

    /// Runs every step of `script`. `lent` is memory, and whether it may be written; it has to
    /// cover all that the steps use.
    pub fn replay(script: &mut Script, lent: &mut [(SubBuffer, bool)]) -> Result<Self, Unlent> {
        script.check_loans(lent)?;
        let (action, uses) = match script.sequence() {
            Some((sequence, uses)) => (Action::Replay(sequence), uses),
            None => (Action::Nothing, BufferUses::new()),
        };
        Ok(Self { engine: script.engine().clone(), action, uses, transcript: None })
    }

    /// Appends this to `script` instead of running it. The user counts it as `step`. Gives its
    /// operation's index there, if it has one. If it is [deferred](Self::deferred), this blocks
    /// until the compiler has finished.
    pub fn record(self, script: &mut Script, step: usize) -> Result<Option<usize>, DeviceError> {
        let op = match self.action {
            Action::Nothing | Action::Replay(_) => return Ok(None),
            Action::One(op) => op,
            Action::Deferred(launch) => {
                // A gate has no work, and so cannot fail.
                _ = launch.compiled.wait();
                Op::Launch((launch.bind)()?)
            }
        };
        Ok(Some(script.push(op, self.uses, step)))
    }

    /// Where its kernels will print, if any may. The first call decides whether it is `quiet`.
    pub fn transcript(&mut self, quiet: bool) -> Option<Arc<Transcript>> {
        let prints = match &self.action {
            Action::Nothing => false,
            Action::One(op) => op.prints(),
            Action::Replay(sequence) => sequence.prints,
            Action::Deferred(launch) => launch.may_print,
        };
        prints.then(|| self.transcript.get_or_insert_with(|| Transcript::new(quiet)).clone())
    }

    fn on(sub_buffer: SubBuffer, mode: Mode, op: impl FnOnce(Span) -> Op) -> Self {
        let engine = sub_buffer.engine().clone();
        let (span, used) = sub_buffer.used_for(mode);
        Self::new(engine, (!used.is_empty()).then(|| op(span)), [used])
    }

    fn new(engine: Arc<Engine>, op: Option<Op>, uses: impl IntoIterator<Item = BufferUse>) -> Self {
        Self {
            engine,
            action: op.map_or(Action::Nothing, Action::One),
            uses: uses.into_iter().filter(|used| !used.is_empty()).collect(),
            transcript: None,
        }
    }
}

/// The name of the command in a trace.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let op = match self {
            Self::Nothing => return f.write_str("nothing"),
            Self::Replay(_) => return f.write_str("replay"),
            Self::Deferred(launch) => return write!(f, "launch {}", launch.name),
            Self::One(op) => op,
        };
        f.write_str(match op {
            Op::Launch(launch) => {
                return write!(f, "launch {}", launch.kernel.compiled.signature.name);
            }
            Op::Copy { .. } | Op::CopyRect { .. } => "copy",
            Op::Fill { .. } | Op::FillRect { .. } => "fill",
            Op::Expose { write: false, .. } => "read",
            Op::Expose { write: true, .. } => "write",
            Op::Migrate(_) => "migrate",
            Op::Advise(..) => "advise",
            Op::Free(_) => "free",
        })
    }
}
