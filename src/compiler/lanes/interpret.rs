//! The reference interpreter, which every back end is tested against.
//!
//! A group's items run in step, one statement at a time, so barriers need no work. It is written
//! to be plainly right, not fast.

use smallvec::SmallVec;

use super::{
    Access, AccessKind, Block, Collective, CollectiveKind, Kernel, Loop, Op, RegionId, Space, Stmt,
    Value, evaluate, little_endian,
};
use crate::binary::block::{self, Slots, axis_word};
use crate::binary::{ParamKind, SiteKind};

/// Runs a kernel whose pointers are resolved, up to its first fault. Each of `arguments` holds the
/// bytes of a value or a buffer, or as many bytes as a local argument has.
pub fn interpret(
    kernel: &Kernel,
    global: [u32; 3],
    enqueued: [u32; 3],
    arguments: &mut [Vec<u8>],
) -> Result<(), SiteKind> {
    let counts: [u32; 3] = std::array::from_fn(|axis| global[axis].div_ceil(enqueued[axis]));
    let mut launch = launch_block(kernel, arguments);
    for (field, words) in [
        (block::GLOBAL_SIZE, global),
        (block::ENQUEUED_SIZE, enqueued),
        (block::GROUP_COUNT, counts),
    ] {
        put(&mut launch, field, bytemuck::bytes_of(&words));
    }
    for id in places(counts) {
        let size: [u32; 3] = std::array::from_fn(|axis| {
            enqueued[axis].min(global[axis] - id[axis] * enqueued[axis])
        });
        put(&mut launch, block::GROUP_SIZE, bytemuck::bytes_of(&size));
        let items: Vec<[u32; 3]> = places(size).collect();
        let everyone: Vec<usize> = (0..items.len()).collect();
        let values = vec![0; kernel.values.len() * items.len()];
        let arrays = vec![Vec::new(); kernel.regions.len()];
        Group { kernel, launch: &launch, arguments, arrays, id, items, values }.block(
            &kernel.body,
            &everyone,
            &[],
        )?;
    }
    Ok(())
}

/// Every place in a box, x fastest.
fn places([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..x * y * z).map(move |index| [index % x, index / x % y, index / x / y])
}

fn put(bytes: &mut [u8], offset: u32, value: &[u8]) {
    bytes[offset as usize..][..value.len()].copy_from_slice(value);
}

fn launch_block(kernel: &Kernel, arguments: &[Vec<u8>]) -> Vec<u8> {
    let slots = Slots::of(&kernel.signature);
    let mut launch = vec![0; slots.bytes as usize];
    put(&mut launch, block::WORK_DIM, &3u32.to_le_bytes());
    for ((param, slot), bytes) in kernel.signature.params.iter().zip(slots.offsets).zip(arguments) {
        // Addresses only have to be far apart.
        let buffer = [u64::from(slot) << 36, bytes.len() as u64];
        put(
            &mut launch,
            slot,
            if param.kind == ParamKind::Value { bytes } else { bytemuck::bytes_of(&buffer) },
        );
    }
    launch
}

struct Group<'a> {
    kernel: &'a Kernel,
    launch: &'a [u8],
    arguments: &'a mut [Vec<u8>],
    /// The regions that are not global buffers, made on first use; private ones item after item.
    arrays: Vec<Vec<u8>>,
    id: [u32; 3],
    /// The local ids, in linear order.
    items: Vec<[u32; 3]>,
    values: Vec<u64>,
}

impl Group<'_> {
    fn get(&self, value: Value, item: usize) -> u64 {
        self.kernel.constant(value).unwrap_or(self.values[value.index() * self.items.len() + item])
    }

    fn set(&mut self, value: Value, item: usize, bits: u64) {
        self.values[value.index() * self.items.len() + item] = bits;
    }

    fn assign(&mut self, targets: &[Value], sources: &[Value], active: &[usize]) {
        for &item in active {
            let values: Vec<u64> = sources.iter().map(|&source| self.get(source, item)).collect();
            targets.iter().zip(values).for_each(|(&target, bits)| self.set(target, item, bits));
        }
    }

    /// The active items for which `condition` is true, and the rest.
    fn split(&self, condition: Value, active: &[usize]) -> (Vec<usize>, Vec<usize>) {
        active.iter().partition(|&&item| self.get(condition, item) != 0)
    }

    fn block(
        &mut self,
        block: &Block,
        active: &[usize],
        targets: &[Value],
    ) -> Result<(), SiteKind> {
        if !active.is_empty() {
            block.stmts.iter().try_for_each(|stmt| self.stmt(stmt, active))?;
            self.assign(targets, &block.yields, active);
        }
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt, active: &[usize]) -> Result<(), SiteKind> {
        match stmt {
            Stmt::Let(value) => {
                active.iter().for_each(|&item| self.set(*value, item, self.operation(*value, item)))
            }
            Stmt::Access(access) => {
                active.iter().try_for_each(|&item| self.access(access, item))?
            }
            Stmt::If(branch) => {
                let (taken, others) = self.split(branch.condition, active);
                self.block(&branch.then, &taken, &branch.results)?;
                self.block(&branch.otherwise, &others, &branch.results)?;
            }
            Stmt::Loop(repeat) => self.repeat(repeat, active.to_vec())?,
            Stmt::Barrier { .. } | Stmt::Collective(_) if active.len() < self.items.len() => {
                return Err(SiteKind::DivergentBarrier);
            }
            Stmt::Collective(collective) => self.collective(collective),
            Stmt::Barrier { .. } | Stmt::Fence => {}
            Stmt::Break(_) | Stmt::Shuffle { .. } => unreachable!("{stmt:?} has no meaning here"),
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop, mut active: Vec<usize>) -> Result<(), SiteKind> {
        self.assign(&repeat.params, &repeat.initial, &active);
        loop {
            for stmt in &repeat.body.stmts {
                let Stmt::Break(exit) = stmt else {
                    self.stmt(stmt, &active)?;
                    continue;
                };
                let leaving;
                (leaving, active) = self.split(exit.condition, &active);
                self.assign(&repeat.results, &exit.values, &leaving);
                if active.is_empty() {
                    return Ok(());
                }
            }
            self.assign(&repeat.params, &repeat.body.yields, &active);
        }
    }

    fn operation(&self, value: Value, item: usize) -> u64 {
        let Some((op, operands)) = self.kernel.op(value) else {
            unreachable!("a `let` has an operation")
        };
        let ty = self.kernel.ty(value);
        let read = |offset: u32, bytes: u32| {
            little_endian(&self.launch[offset as usize..][..bytes as usize])
        };
        match op {
            Op::Launch(offset) => read(offset, ty.bits() / 8),
            Op::LocalId(axis) => self.items[item][usize::from(axis)].into(),
            Op::GroupId(axis) => self.id[usize::from(axis)].into(),
            Op::GlobalId(axis) => {
                let axis = usize::from(axis);
                u64::from(self.id[axis]) * read(axis_word(block::ENQUEUED_SIZE, axis), 4)
                    + u64::from(self.items[item][axis])
            }
            _ => {
                let bits: SmallVec<[u64; 3]> =
                    operands.iter().map(|&operand| self.get(operand, item)).collect();
                evaluate(op, ty, self.kernel.ty(operands[0]), &bits)
                    .unwrap_or_else(|| unreachable!("{op:?} has no meaning here"))
            }
        }
    }

    fn collective(&mut self, collective: &Collective) {
        let (ty, count) = (self.kernel.ty(collective.result), self.items.len());
        let mut prefixes = vec![collective.combine.identity(ty)];
        for item in 0..count {
            let operands = [prefixes[item], self.get(collective.operand, item)];
            prefixes.extend(evaluate(collective.combine.op(), ty, ty, &operands));
        }
        for item in 0..count {
            let included = match collective.kind {
                CollectiveKind::Reduce => count,
                CollectiveKind::InclusiveScan => item + 1,
                CollectiveKind::ExclusiveScan => item,
            };
            self.set(collective.result, item, prefixes[included]);
        }
    }

    /// The bytes of a region, as one item sees it.
    fn memory(&mut self, id: RegionId, item: usize) -> &mut [u8] {
        let (region, array) = (self.kernel.region(id), &mut self.arrays[id.index()]);
        let size = region.size.unwrap_or(0) as usize;
        match (region.space, region.param) {
            (Space::Global, Some(position)) => return &mut self.arguments[position as usize],
            (_, Some(position)) => array.resize(self.arguments[position as usize].len(), 0),
            (Space::Private, _) => {
                array.resize(size * self.items.len(), 0);
                return &mut array[size * item..][..size];
            }
            _ if region.slot == Some(block::CONSTANTS) && array.is_empty() => {
                array.extend(&self.kernel.constants[region.offset as usize..][..size])
            }
            _ => array.resize(size, 0),
        }
        array
    }

    fn access(&mut self, access: &Access, item: usize) -> Result<(), SiteKind> {
        let mut before = vec![0; access.count()];
        if self.get(access.mask, item) != 0 {
            let data: Vec<u64> = access.data.iter().map(|&value| self.get(value, item)).collect();
            let ty = self.kernel.result_type(&access.data);
            let elements = self.locate(access, item)?.chunks_mut(access.width as usize);
            for (position, bytes) in elements.enumerate() {
                before[position] = little_endian(bytes);
                let after = match access.kind {
                    AccessKind::Load => None,
                    AccessKind::Store | AccessKind::Exchange => Some(data[position]),
                    AccessKind::Atomic(combine) => {
                        evaluate(combine.op(), ty, ty, &[before[0], data[0]])
                    }
                    AccessKind::CompareExchange => (before[0] == data[0]).then_some(data[1]),
                };
                bytes.copy_from_slice(
                    &after.unwrap_or(before[position]).to_le_bytes()[..bytes.len()],
                );
            }
        }
        access.results.iter().zip(before).for_each(|(&result, bits)| self.set(result, item, bits));
        Ok(())
    }

    fn locate(&mut self, access: &Access, item: usize) -> Result<&mut [u8], SiteKind> {
        if access.region == RegionId::NOWHERE {
            return Err(SiteKind::WildPointer);
        }
        if access.writes() && !self.kernel.region(access.region).writable {
            return Err(SiteKind::ReadOnly);
        }
        let index = self.kernel.ty(access.index).signed(self.get(access.index, item));
        let offset = i128::from(index) * i128::from(access.scale) + i128::from(access.displacement);
        let bytes = usize::try_from(offset).ok().and_then(|start| {
            self.memory(access.region, item).get_mut(start..)?.get_mut(..access.bytes() as usize)
        });
        let bytes = bytes.ok_or(if access.writes() {
            SiteKind::StoreOutOfBounds
        } else {
            SiteKind::LoadOutOfBounds
        })?;
        if offset % i128::from(access.width) == 0 { Ok(bytes) } else { Err(SiteKind::Misaligned) }
    }
}
