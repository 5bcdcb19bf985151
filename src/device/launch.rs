//! A launch, and the [block](crate::binary::block) that describes it to compiled code.

use std::any::Any;
use std::array;
use std::sync::Arc;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

use super::{Arbitration, Band, Device, DeviceError, Memory, Piece, Range3, Span, Window};
use crate::binary::block::{self, Role, Slots, window};
use crate::binary::{CompiledKernel, ParamKind, ProgramData};

/// A program's constant tables in a device's memory, which all its kernels share.
pub type Constants = Option<Arc<dyn Memory>>;

/// Puts the constants of `data` on `device`.
pub fn load_constants(device: &dyn Device, data: &ProgramData) -> Result<Constants, DeviceError> {
    (!data.constants.is_empty()).then(|| device.load_constants(&data.constants)).transpose()
}

/// A compiled kernel that a device has loaded.
pub struct Executable {
    /// The code and its description.
    pub compiled: CompiledKernel,
    /// What [`Device::load`] returned.
    pub loaded: Box<dyn Any + Send + Sync>,
    /// The constants of [`CompiledKernel::data`] on the device, unless there are none.
    pub constants: Constants,
    /// The offsets of the local arguments' slots.
    local_slots: Vec<u32>,
}

impl Executable {
    /// Loads `compiled` on `device`, which already has its program's `constants`.
    pub fn load(
        device: &dyn Device,
        mut compiled: CompiledKernel,
        mut constants: Constants,
    ) -> Result<Self, DeviceError> {
        if !compiled.wide_constants.is_empty() {
            let all = [&compiled.data.constants[..], &compiled.wide_constants].concat();
            compiled.data = Arc::new(ProgramData { constants: all, ..ProgramData::default() });
            constants = load_constants(device, &compiled.data)?;
        }
        let slots = Slots::of(&compiled.signature).offsets.into_iter();
        let params = slots.zip(&compiled.signature.params);
        let locals = params.filter(|(_, param)| param.kind == ParamKind::Local);
        let local_slots = locals.map(|(slot, _)| slot).collect();
        Ok(Self { loaded: device.load(&compiled)?, compiled, constants, local_slots })
    }

    /// A description with no code behind it.
    #[cfg(test)]
    pub fn unloaded(compiled: CompiledKernel) -> Self {
        Self { compiled, loaded: Box::new(()), constants: None, local_slots: Vec::new() }
    }

    /// What the launch block's `CONSTANTS` must be.
    pub fn constants_address(&self) -> u64 {
        self.constants.as_ref().map_or(0, |memory| memory.address())
    }

    /// What [`Device::load`] returned, as the type that the device made.
    pub fn loaded_as<K: Any>(&self) -> Result<&K, DeviceError> {
        let foreign = || DeviceError::Failed("another device's kernel".into());
        self.loaded.downcast_ref().ok_or_else(foreign)
    }

    /// Places the local arguments, whose sizes are in `block`, after the kernel's own local memory.
    /// Returns the bytes that a group needs in all.
    pub fn place_locals(&self, block: &mut Block) -> u64 {
        self.local_slots.iter().fold(self.compiled.local_bytes.into(), |end, &slot| {
            let (start, end) = local_after(end, block, slot);
            block.set_u64(slot, start);
            end
        })
    }

    /// Those bytes, with nothing placed.
    pub fn local_bytes(&self, block: &Block) -> u64 {
        let own = self.compiled.local_bytes.into();
        self.local_slots.iter().fold(own, |end, &slot| local_after(end, block, slot).1)
    }

    /// Whether a group has that many.
    pub fn has_room(&self, block: &Block) -> bool {
        self.local_bytes(block) <= self.compiled.target.max_local_bytes().into()
    }
}

/// The start and the end of the local argument at `slot`, if it follows what ends at `end`.
fn local_after(end: u64, block: &Block, slot: u32) -> (u64, u64) {
    let start = end.checked_next_multiple_of(block::LOCAL_ALIGN.into()).unwrap_or(u64::MAX);
    (start, start.saturating_add(block.u64(slot + block::SLOT_SIZE)))
}

/// Everything that a device needs to run a kernel once.
///
/// The device fills in the block's `STATUS`. Then, for each of
/// [`Launch::pieces`] and until the status record says to stop, it dispatches the piece with
/// [`Launch::block_for`]. Pieces are independent, unless the kernel [waits](CompiledKernel::waits).
#[derive(Clone)]
pub struct Launch {
    /// The variant to run. Its facts hold.
    pub kernel: Arc<Executable>,
    /// The grid, as the user sees it, or one window of it.
    pub range: Range3,
    /// Set if the user's grid is wide.
    pub window: Option<Box<Window>>,
    /// The launch block, with every argument in place.
    pub block: Block,
    /// The buffer arguments that are not null. They may be empty, and may overlap.
    pub buffers: SmallVec<[Binding; 3]>,
    /// The local memory of one group, arguments included; within the target's limit.
    pub local_bytes: u32,
    /// The policy that the user chose from [`DeviceInfo`](super::DeviceInfo)'s list.
    pub arbitration: Option<Arbitration>,
    /// Set on the few launches by which variants are earned and compared.
    pub stopwatch: Option<Stopwatch>,
    /// Set if two forms of the kernel [share](Self::share) the launch.
    pub turns: Option<Box<Turns>>,
}

/// The bands of a shared launch.
#[derive(Clone)]
pub struct Turns {
    /// The one that is run now.
    band: Band,
    /// The others, the last first.
    later: Vec<(Band, TimedKernel)>,
}

/// Code that may run a launch, and what its time is to be told to.
pub type TimedKernel = (Arc<Executable>, Option<Stopwatch>);

/// Called with the time for which a launch's kernel kept the device busy, if it ran to its end,
/// before the launch completes. A device may drop it uncalled.
pub type Stopwatch = Arc<dyn Fn(Duration) + Send + Sync>;

/// A buffer argument.
#[derive(Clone)]
pub struct Binding {
    /// The offset of its slot in the launch block.
    pub slot: u32,
    /// The bytes that the kernel may reach.
    pub span: Span,
    /// Whether the kernel may write them.
    pub written: bool,
}

impl Launch {
    /// Has `kernel` run it. The caller has found that it may.
    pub fn set_kernel(&mut self, kernel: Arc<Executable>) {
        self.local_bytes = kernel.place_locals(&mut self.block) as u32;
        self.kernel = kernel;
    }

    /// Has each of `forms` run one of the [two bands](Band::pair), and the present kernel the rest.
    /// Each band is a step of its own.
    pub fn share(&mut self, [first, second]: [Band; 2], [of_first, of_second]: [TimedKernel; 2]) {
        let axis = first.axis;
        let rest = |items| (Band { axis, items }, (self.kernel.clone(), None));
        let (before, after) =
            (rest(0..first.items.start), rest(second.items.end..self.range.global[axis]));
        let band = before.0.clone();
        let mut later = vec![after, (second, of_second), (first, of_first), before];
        later.retain(|(band, _)| !band.items.is_empty());
        self.turns = Some(Turns { band, later }.into());
        self.advance();
    }

    /// Whether another window or band follows this one.
    pub fn has_next_step(&self) -> bool {
        self.has_next_window() || self.turns.as_ref().is_some_and(|turns| !turns.later.is_empty())
    }

    /// Goes on to the next window or band, and says whether there is one.
    pub fn advance(&mut self) -> bool {
        if let Some(turns) = &mut self.turns
            && let Some((band, (kernel, stopwatch))) = turns.later.pop()
        {
            (turns.band, self.stopwatch) = (band, stopwatch);
            self.set_kernel(kernel);
            return true;
        }
        self.next_window().map(|next| self.set_window(next)).is_some()
    }

    /// Makes this the launch of `window`, by a wide kernel.
    pub fn set_window(&mut self, window: Window) {
        (self.range, self.window) = (window.range(), Some(window.into()));
        self.block.set_range(&self.range);
        let Some(slot) = Slots::of_role(&self.kernel.compiled.signature, Role::Window) else {
            return;
        };
        for (field, value) in [
            (window::FIRST_ITEM, window.first_item()),
            (window::FIRST_GROUP, window.first_group()),
            (window::GLOBAL_OFFSET, window.grid.offset),
            (window::GLOBAL_SIZE, window.grid.global),
            (window::GROUP_COUNT, window.grid.group_count()),
        ] {
            self.block.set(slot + field, bytemuck::bytes_of(&value));
        }
    }

    fn next_window(&self) -> Option<Window> {
        self.window.as_ref()?.next()
    }

    /// Whether a window follows this one. If so, the kernel must be a generic variant, since what is
    /// true of one window need not be true of the next.
    pub fn has_next_window(&self) -> bool {
        self.next_window().is_some()
    }

    /// Whether the kernel has a check that could fail.
    pub fn can_fault(&self) -> bool {
        !self.kernel.compiled.sites.is_empty()
    }

    /// Whether the kernel calls `printf`, and so needs a buffer for its text before it is started.
    pub fn prints(&self) -> bool {
        self.kernel.compiled.signature.printing.is_some()
    }

    /// A bound on the steps of all its work-items together, if the kernel has one.
    pub fn steps(&self) -> Option<u64> {
        let each = u64::from(self.kernel.compiled.steps?);
        self.range.global.iter().try_fold(each, |steps, &side| steps.checked_mul(side.into()))
    }

    /// The groups to dispatch: the user's, or those that the kernel's tiling asks for.
    pub fn pieces(&self) -> SmallVec<[Piece; 1]> {
        let CompiledKernel { tiling, waits, .. } = &self.kernel.compiled;
        if *waits && tiling.group.is_none() {
            return self.range.pieces_in_order();
        }
        let pieces = self.range.dispatched(tiling);
        let Some(turns) = &self.turns else { return pieces };
        pieces.into_iter().filter_map(|piece| turns.band.clip(piece, tiling, &self.range)).collect()
    }

    /// The launch block for `piece`, which is one of [`Launch::pieces`] or was split from one.
    pub fn block_for(&self, piece: &Piece) -> Block {
        let mut bytes = self.block.clone();
        bytes.set_u64(block::CONSTANTS, self.kernel.constants_address());
        bytes.set_triple(block::FIRST_GROUP, piece.first);
        if self.kernel.compiled.tiling.group.is_none() {
            bytes.set_triple(block::GROUP_SIZE, piece.size);
        }
        bytes
    }

    /// The GPU threads or lanes along each axis of one group of `piece`.
    pub fn threads(&self, piece: &Piece) -> [u32; 3] {
        let items = self.kernel.compiled.tiling.items_per_thread;
        array::from_fn(|axis| piece.size[axis] / items[axis])
    }
}

/// The bytes of a launch block, aligned to 8.
///
/// Most fit inline. A launch is made on one thread and dropped on another, so each allocation that
/// it holds has the two contend for the allocator's lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block(SmallVec<[u64; 24]>);

impl Block {
    /// A block of zeros with room for `slots`.
    pub fn new(slots: &Slots) -> Self {
        Self(smallvec![0; slots.bytes as usize / size_of::<u64>()])
    }

    /// Fills in the header's description of the grid.
    pub fn set_range(&mut self, range: &Range3) {
        self.set_triple(block::GLOBAL_SIZE, range.global);
        self.set_triple(block::GLOBAL_OFFSET, range.offset);
        self.set_triple(block::ENQUEUED_SIZE, range.group);
        self.set_triple(block::GROUP_COUNT, range.group_count());
        self.set_triple(block::GROUP_SIZE, range.group);
        self.set(block::WORK_DIM, &range.axes.to_le_bytes());
    }

    /// The whole block.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    /// The `u32` at `offset`, a multiple of 4.
    pub fn word(&self, offset: u32) -> u32 {
        bytemuck::cast_slice(&self.0)[offset as usize / size_of::<u32>()]
    }

    /// The `u64` at `offset`, a multiple of 8.
    pub fn u64(&self, offset: u32) -> u64 {
        self.0[offset as usize / size_of::<u64>()]
    }

    /// Stores `bytes` at `offset`.
    pub fn set(&mut self, offset: u32, bytes: &[u8]) {
        let all: &mut [u8] = bytemuck::cast_slice_mut(&mut self.0);
        all[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Stores a `u64` at `offset`.
    pub fn set_u64(&mut self, offset: u32, value: u64) {
        self.set(offset, &value.to_le_bytes());
    }

    fn set_triple(&mut self, field: u32, words: [u32; 3]) {
        self.set(field, bytemuck::bytes_of(&words));
    }
}
