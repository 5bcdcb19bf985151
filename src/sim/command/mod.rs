//! The command streamer: parses a batch, keeps the pipeline's state and starts walkers.

mod state;
mod walker;

pub use state::PipelineState;

use super::bits::Fields;
use super::eu::{Machine, ProgramCache};
use super::memory::ADDRESS_MASK;
use super::violation::{Checked, Stop, Violation, reject, require};
use super::{Arbitration, Part};
use crate::i915::consts::PAGE_BYTES;

/// How far past the end of a batch the command streamer may fetch.
const PREFETCH_BYTES: u64 = PAGE_BYTES / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Command {
    Noop,
    End,
    Chain,
    LoadRegister,
    StoreRegister,
    StoreData,
    PipeControl,
    PipelineSelect,
    BaseAddress,
    SystemRoutine,
    SaveArea,
    /// Valid, and with no effect on the model.
    Ignored,
    FrontEnd,
    LoadConstants,
    LoadDescriptors,
    StateFlush,
    Walker,
}

/// The command that starts with `header`, its name, and its length in dwords.
fn identify(part: Part, header: u32) -> Checked<(Command, &'static str, usize)> {
    use Command::*;
    let gen12 = part.is_gen12();
    let stated = header.field(7, 0) as usize + 2;
    let key = if header.field(31, 29) == 0 { header.field(31, 23) << 7 } else { header >> 16 };
    let (command, name, length) = match key {
        0x0000 => return Ok((Noop, "MI_NOOP", 1)),
        0x0280 => return Ok((Noop, "MI_ARB_CHECK", 1)),
        0x0500 => return Ok((End, "MI_BATCH_BUFFER_END", 1)),
        0x6904 => return Ok((PipelineSelect, "PIPELINE_SELECT", 1)),
        0x1000 => (StoreData, "MI_STORE_DATA_IMM", 4 + usize::from(header.bit(21))),
        0x1100 => (LoadRegister, "MI_LOAD_REGISTER_IMM", stated | 1),
        0x1200 => (StoreRegister, "MI_STORE_REGISTER_MEM", 4),
        0x1880 => (Chain, "MI_BATCH_BUFFER_START", 3),
        0x6101 => (BaseAddress, "STATE_BASE_ADDRESS", if gen12 { 22 } else { 19 }),
        0x6102 => (SystemRoutine, "STATE_SIP", 3),
        0x6104 => (SaveArea, "GPGPU_CSR_BASE_ADDRESS", 3),
        0x6105 if gen12 => (Ignored, "STATE_COMPUTE_MODE", 2),
        0x7000 => (FrontEnd, "MEDIA_VFE_STATE", 9),
        0x7001 => (LoadConstants, "MEDIA_CURBE_LOAD", 4),
        0x7002 => (LoadDescriptors, "MEDIA_INTERFACE_DESCRIPTOR_LOAD", 4),
        0x7004 => (StateFlush, "MEDIA_STATE_FLUSH", 2),
        0x7105 => (Walker, "GPGPU_WALKER", 15),
        0x780e => (Ignored, "3DSTATE_CC_STATE_POINTERS", 2),
        0x7a00 => (PipeControl, "PIPE_CONTROL", 6),
        _ => reject!("command {header:#010x} is illegal or not modelled"),
    };
    require!(stated == length, "{name} is {length} dwords long, not {stated}");
    Ok((command, name, length))
}

/// The 48-bit address in two dwords.
fn address(dwords: &[u32]) -> u64 {
    (u64::from(dwords[1]) << 32 | u64::from(dwords[0])) & ADDRESS_MASK
}

/// Runs one submission's batch.
pub struct Streamer<'a> {
    machine: &'a mut Machine,
    state: &'a mut PipelineState,
    programs: &'a mut ProgramCache,
    /// The policy that this batch programmed last.
    pub arbitration: Option<Arbitration>,
    /// Whether a stalling `PIPE_CONTROL` has come in this batch, with no walker after it.
    stalled: bool,
    /// Whether a walker may still be running.
    walking: bool,
    /// Whether a walker may still be reading its descriptor and constants.
    dispatching: bool,
}

impl<'a> Streamer<'a> {
    pub fn new(
        machine: &'a mut Machine,
        state: &'a mut PipelineState,
        programs: &'a mut ProgramCache,
    ) -> Self {
        Self {
            machine,
            state,
            programs,
            arbitration: None,
            stalled: false,
            walking: false,
            dispatching: false,
        }
    }

    /// Runs the commands from the GPU address `next` on.
    pub fn run(&mut self, mut next: u64) -> Result<(), Stop> {
        let mut buffer = [0; 260];
        loop {
            self.machine.spend(1)?;
            let at = next;
            let locate = |violation: Violation| violation.at(format_args!("batch at {at:#x}"));
            let (command, name, dwords) = self.fetch(at, &mut buffer).map_err(locate)?;
            next += size_of_val(dwords) as u64;
            let result = match command {
                Command::End => return Ok(self.check_prefetch(next)?),
                Command::Chain => chain(dwords).map(|target| next = target).map_err(Stop::from),
                Command::Walker => self.walk(dwords),
                _ => self.execute(command, dwords).map_err(Stop::from),
            };
            match result {
                Err(Stop::Rejected(violation)) => return Err(violation.at(name).into()),
                result => result?,
            }
        }
    }

    fn fetch<'b>(
        &self,
        at: u64,
        buffer: &'b mut [u32],
    ) -> Checked<(Command, &'static str, &'b [u32])> {
        let [header] = self.machine.memory.dwords(at)?;
        let (command, name, length) = identify(self.machine.part, header)?;
        self.machine.memory.read(at, bytemuck::cast_slice_mut(&mut buffer[..length]))?;
        Ok((command, name, &buffer[..length]))
    }

    fn check_prefetch(&self, end: u64) -> Checked {
        let mapped = self.machine.memory.check_mapped(end, PREFETCH_BYTES);
        mapped.map_err(|violation| violation.at("batch prefetch"))
    }

    fn execute(&mut self, command: Command, dwords: &[u32]) -> Checked {
        match command {
            Command::LoadRegister => {
                for pair in dwords[1..].chunks_exact(2) {
                    self.load_register(pair[0], pair[1])?;
                }
            }
            Command::StoreRegister => self.store(address(&dwords[2..]), &[self.timestamp()[0]])?,
            Command::StoreData => self.signal(address(&dwords[1..]), &dwords[3..])?,
            Command::PipeControl => self.pipe_control(dwords)?,
            Command::PipelineSelect => self.select_pipeline(dwords[0])?,
            Command::BaseAddress => self.set_bases(dwords)?,
            Command::SystemRoutine => self.state.has_system_routine = true,
            Command::SaveArea => self.state.has_save_area = true,
            Command::FrontEnd => self.set_front_end(dwords)?,
            Command::LoadConstants => self.state.constants = self.load_dynamic(dwords)?,
            Command::LoadDescriptors => self.state.descriptors = self.load_dynamic(dwords)?,
            Command::StateFlush => self.dispatching = false,
            _ => {}
        }
        Ok(())
    }

    /// A clock that ticks once for each instruction.
    fn timestamp(&self) -> [u32; 2] {
        bytemuck::cast(self.machine.counts.instructions)
    }

    fn store(&self, address: u64, dwords: &[u32]) -> Checked {
        let value = dwords.iter().rev().fold(0, |value, dword| value << 32 | u64::from(*dword));
        self.machine.memory.update(address, size_of_val(dwords), |_| value).map(drop)
    }

    /// Writes a value that tells the host that the work before it is done.
    fn signal(&self, address: u64, dwords: &[u32]) -> Checked {
        let flushed = !self.machine.memory.unflushed;
        require!(flushed, "a kernel's writes need a stalling data-cache flush before this write");
        self.store(address, dwords)
    }

    fn pipe_control(&mut self, dwords: &[u32]) -> Checked {
        const DATA_CACHE_FLUSH: u32 = 5;
        const STALL: u32 = 20;
        const GLOBAL_ADDRESS_SPACE: u32 = 24;
        let (flags, post_sync) = (dwords[1], dwords[1].field(15, 14));
        let prepared = self.stalled || self.machine.part.is_gen12();
        require!(
            post_sync == 0 || prepared,
            "on Gen9 a stalling PIPE_CONTROL must come before a post-sync write"
        );
        require!(!flags.bit(GLOBAL_ADDRESS_SPACE), "the global address space is privileged");
        if flags.bit(STALL) {
            (self.stalled, self.walking, self.dispatching) = (true, false, false);
            self.machine.memory.stall();
            self.machine.memory.unflushed &= !flags.bit(DATA_CACHE_FLUSH);
        }
        match post_sync {
            0 => Ok(()),
            1 => self.signal(address(&dwords[2..]), &dwords[4..]),
            3 => self.store(address(&dwords[2..]), &self.timestamp()),
            _ => reject!("a depth count has no meaning here"),
        }
    }
}

/// Where `MI_BATCH_BUFFER_START` goes.
fn chain(dwords: &[u32]) -> Checked<u64> {
    const PER_PROCESS_ADDRESS: u32 = 8;
    const SECOND_LEVEL: u32 = 22;
    require!(dwords[0].bit(PER_PROCESS_ADDRESS), "the global address space is privileged");
    require!(!dwords[0].bit(SECOND_LEVEL), "second-level batches are not modelled");
    require!(dwords[1].is_multiple_of(4), "the address is misaligned");
    Ok(address(&dwords[1..]))
}
