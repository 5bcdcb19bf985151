//! Contexts, their parameters, and what hangs do to them.

use super::user::User;
use super::{Answer, Refusal, demand};
use crate::i915::{abi, consts};
use crate::sim::command::PipelineState;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A recoverable context is banned at this many hangs within [`BAN_WINDOW`].
const HANGS_TO_BAN: usize = 3;
const BAN_WINDOW: Duration = Duration::from_secs(120);
/// A hang this soon after the file's last one adds 1 to its score.
const REPEAT_WINDOW: Duration = Duration::from_secs(60);
const BAN_SCORE: u32 = 3;
/// A file with this score may create no more contexts.
const BANNED_FILE_SCORE: u32 = 9;
const MAX_EXTENSIONS: usize = 512;
const LOWEST_PRIORITY: i64 = -1023;

pub struct Context {
    /// Lent to the engine while it runs one of this context's batches.
    pub pipeline: PipelineState,
    /// Set when it is banned, or closed with no wish to finish its work.
    pub cancelled: Arc<AtomicBool>,
    pub bystander_resets: u32,
    hangs: Vec<Instant>,
    recoverable: bool,
    persistent: bool,
    priority: i64,
    /// A destroyed context lives on until its work is done.
    destroyed: bool,
    pub unfinished: usize,
}

impl Default for Context {
    fn default() -> Self {
        Self {
            pipeline: PipelineState::default(),
            cancelled: Arc::default(),
            bystander_resets: 0,
            hangs: Vec::new(),
            recoverable: true,
            persistent: true,
            priority: 0,
            destroyed: false,
            unfinished: 0,
        }
    }
}

impl Context {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn parameter(&self, address_limit: u64, request: &mut abi::ContextParam) -> Answer {
        request.size = 0;
        request.value = match request.param {
            consts::CONTEXT_PARAM_GTT_SIZE => address_limit,
            consts::CONTEXT_PARAM_PRIORITY => self.priority as u64,
            consts::CONTEXT_PARAM_RECOVERABLE => self.recoverable.into(),
            consts::CONTEXT_PARAM_PERSISTENCE => self.persistent.into(),
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(())
    }

    pub fn set_parameter(&mut self, request: &abi::ContextParam) -> Answer {
        let sizeless = || demand(request.size == 0, Errno::INVAL, "this parameter takes no size");
        match request.param {
            consts::CONTEXT_PARAM_RECOVERABLE => {
                sizeless().map(|()| self.recoverable = request.value != 0)
            }
            consts::CONTEXT_PARAM_PERSISTENCE => {
                sizeless().map(|()| self.persistent = request.value != 0)
            }
            consts::CONTEXT_PARAM_PRIORITY => match request.value as i64 {
                priority @ LOWEST_PRIORITY..=0 => sizeless().map(|()| self.priority = priority),
                _ => Err(Errno::PERM.into()),
            },
            _ => Err(Errno::INVAL.into()),
        }
    }
}

pub struct Contexts {
    by_id: FxHashMap<u32, Context>,
    last_id: u32,
    ban_score: u32,
    last_hang: Option<Instant>,
}

impl Default for Contexts {
    /// Every file starts with context 0.
    fn default() -> Self {
        let by_id = [(0, Context::default())].into_iter().collect();
        Self { by_id, last_id: 0, ban_score: 0, last_hang: None }
    }
}

impl Contexts {
    /// The context that an ioctl names.
    pub fn get(&mut self, id: u32) -> Answer<&mut Context> {
        let context = self.by_id.get_mut(&id).filter(|context| !context.destroyed);
        context.ok_or(Refusal(Errno::NOENT, Some("there is no such context")))
    }

    /// The context of an unfinished submission.
    pub fn of_submission(&mut self, id: u32) -> &mut Context {
        self.by_id.entry(id).or_default()
    }

    pub fn create(&mut self, user: &User, request: &mut abi::ContextCreate) -> Answer {
        let extended = consts::CONTEXT_CREATE_FLAGS_USE_EXTENSIONS;
        demand(request.flags & !extended == 0, Errno::INVAL, "a context flag is not modelled")?;
        if self.ban_score >= BANNED_FILE_SCORE {
            return Err(Errno::IO.into());
        }
        let mut context = Context::default();
        let mut next = if request.flags == extended { request.extensions } else { 0 };
        for _ in 0..MAX_EXTENSIONS {
            if next == 0 {
                self.last_id += 1;
                request.ctx_id = self.last_id;
                self.by_id.insert(self.last_id, context);
                return Ok(());
            }
            let base: abi::UserExtension = user.read(next)?;
            let plain = base.name == consts::CONTEXT_CREATE_EXT_SETPARAM && base.flags == 0;
            demand(plain && base.rsvd == [0; 4], Errno::INVAL, "an extension is malformed")?;
            let abi::ContextCreateSetParam { param, .. } = user.read(next)?;
            demand(param.ctx_id == 0, Errno::INVAL, "an extension names a context")?;
            context.set_parameter(&param)?;
            next = base.next_extension;
        }
        Err(Refusal(Errno::TOOBIG, Some("the chain of extensions does not end")))
    }

    pub fn destroy(&mut self, request: &abi::ContextDestroy) -> Answer {
        demand(request.pad == 0, Errno::INVAL, "padding is not zero")?;
        demand(request.ctx_id != 0, Errno::NOENT, "context 0 cannot be destroyed")?;
        let context = self.get(request.ctx_id)?;
        context.destroyed = true;
        if !context.persistent {
            context.cancel();
        }
        self.drop_finished();
        Ok(())
    }

    pub fn drop_finished(&mut self) {
        self.by_id.retain(|_, context| !context.destroyed || context.unfinished > 0);
    }

    pub fn cancel_all(&self) {
        self.by_id.values().for_each(Context::cancel);
    }

    pub fn reset_stats(&mut self, stats: &mut abi::ResetStats) -> Answer {
        demand(stats.flags == 0 && stats.pad == 0, Errno::INVAL, "flags or padding are not zero")?;
        let context = self.get(stats.ctx_id)?;
        // Only a privileged caller is told the device's total.
        stats.reset_count = 0;
        (stats.batch_active, stats.batch_pending) =
            (context.hangs.len() as u32, context.bystander_resets);
        Ok(())
    }

    /// Blames a hang on a context, which loses its state and may be banned.
    pub fn blame(&mut self, id: u32) {
        let now = Instant::now();
        let context = self.of_submission(id);
        context.pipeline = PipelineState::default();
        context.hangs.push(now);
        let recent = context.hangs.iter().filter(|hang| now - **hang < BAN_WINDOW).count();
        if !context.recoverable || recent >= HANGS_TO_BAN {
            context.cancel();
            self.ban_score += BAN_SCORE;
        }
        let repeated = self.last_hang.replace(now).is_some_and(|last| now - last < REPEAT_WINDOW);
        self.ban_score += u32::from(repeated);
    }
}
