//! The reference interpreter, which every back end is tested against.
//!
//! A group's items run in step, one statement at a time, so barriers need no work. It is written
//! to be plainly right, not fast.

use smallvec::SmallVec;

use super::{
    Access, Block, CollectiveKind, Combine, Intent, Kernel, Location, Loop, Op, RegionId, Space,
    Stmt, SubGroup, SubGroupKind, Value, evaluate, little_endian, places,
};
use crate::binary::block::{self, axis_word};
use crate::binary::{Site, SiteKind};

type Bits = SmallVec<[u64; 8]>;

/// A work-item's first fault.
#[derive(Clone, Debug)]
pub struct ItemFault {
    /// The check that failed.
    pub site: Site,
    /// The byte offset of the access.
    pub offset: i64,
    /// The item's global id.
    pub item: [u32; 3],
}

/// Runs a kernel whose pointers are resolved, on the launch that `launch` is the block of. Each of
/// `arguments` holds the bytes of a buffer, or as many bytes as a local argument has.
///
/// An item stops at its first fault, and its group at the next barrier. Whatever order a device
/// runs items in, the fault that it reports is among those returned.
pub fn interpret(kernel: &Kernel, launch: &[u8], arguments: &mut [Vec<u8>]) -> Vec<ItemFault> {
    let (mut launch, mut faults) = (launch.to_vec(), Vec::new());
    let [global, enqueued, counts] = [block::GLOBAL_SIZE, block::ENQUEUED_SIZE, block::GROUP_COUNT]
        .map(|field| [0, 1, 2].map(|axis| word(&launch, field, axis)));
    let mut variables = kernel.data.variables.clone();
    for id in places(counts) {
        let size =
            [0, 1, 2].map(|axis| enqueued[axis].min(global[axis] - id[axis] * enqueued[axis]));
        launch[block::GROUP_SIZE as usize..][..size_of_val(&size)]
            .copy_from_slice(bytemuck::bytes_of(&size));
        let items: Vec<[u32; 3]> = places(size).collect();
        let everyone: Vec<usize> = (0..items.len()).collect();
        let mut group = Group {
            kernel,
            launch: &launch,
            arguments,
            variables: &mut variables,
            arrays: vec![Vec::new(); kernel.regions.len()],
            id,
            values: vec![0; kernel.values.len() * items.len()],
            stopped: vec![false; items.len()],
            behind: vec![false; items.len()],
            items,
            faults: &mut faults,
        };
        group.block(&kernel.body, everyone, &[]);
    }
    faults
}

fn word(launch: &[u8], field: u32, axis: usize) -> u32 {
    little_endian(&launch[axis_word(field, axis) as usize..][..4]) as u32
}

struct Group<'a> {
    kernel: &'a Kernel,
    launch: &'a [u8],
    arguments: &'a mut [Vec<u8>],
    variables: &'a mut Vec<u8>,
    /// The regions that are not global buffers, made on first use; private ones item after item.
    arrays: Vec<Vec<u8>>,
    id: [u32; 3],
    /// The local ids, in linear order.
    items: Vec<[u32; 3]>,
    values: Vec<u64>,
    /// Which items have met a fault.
    stopped: Vec<bool>,
    /// Which have missed a barrier that others reached.
    behind: Vec<bool>,
    faults: &'a mut Vec<ItemFault>,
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
            let values: Bits = sources.iter().map(|&source| self.get(source, item)).collect();
            targets.iter().zip(values).for_each(|(&target, bits)| self.set(target, item, bits));
        }
    }

    /// The active items for which `condition` is true, and the rest.
    fn split(&self, condition: Value, active: &[usize]) -> (Vec<usize>, Vec<usize>) {
        active.iter().partition(|&&item| self.get(condition, item) != 0)
    }

    fn block(&mut self, block: &Block, mut active: Vec<usize>, targets: &[Value]) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt, &mut active));
        self.assign(targets, &block.yields, &active);
    }

    /// Runs a statement, and takes the items that stop in it out of `active`.
    fn stmt(&mut self, stmt: &Stmt, active: &mut Vec<usize>) {
        match stmt {
            _ if active.is_empty() => {}
            Stmt::Let(value) => {
                active.iter().for_each(|&item| self.set(*value, item, self.operation(*value, item)))
            }
            Stmt::Access(access) => {
                for &item in &*active {
                    access.results.iter().for_each(|&result| self.set(result, item, 0));
                    if let Err(kind) = self.access(access, item)
                        && access.intent != Intent::Speculative
                        && !(kind == SiteKind::LoadOutOfBounds && self.kernel.forgives(access))
                    {
                        let site = self.kernel.site(kind, access.location, access.region);
                        self.stop(item, site, self.offset(access, item) as i64);
                    }
                }
            }
            Stmt::If(branch) => {
                let (taken, others) = self.split(branch.condition, active);
                self.block(&branch.then, taken, &branch.results);
                self.block(&branch.otherwise, others, &branch.results);
            }
            Stmt::Loop(repeat) => self.repeat(repeat, active.clone()),
            Stmt::Barrier { location, .. } => self.meet(*location, active),
            Stmt::Collective(it) => {
                self.meet(it.location, active);
                self.collective(it.kind, it.combine, it.operand, it.result, active);
            }
            Stmt::Fence => {}
            Stmt::SubGroup(operation) => self.sub_group(operation, active),
            Stmt::Break(_) | Stmt::Check(_) => unreachable!("{stmt:?} has no meaning here"),
        }
        active.retain(|&item| !self.stopped[item]);
    }

    /// An item that has missed a barrier may reach no other.
    fn meet(&mut self, location: Location, active: &[usize]) {
        for item in 0..self.items.len() {
            if active.binary_search(&item).is_err() {
                self.behind[item] = true;
            } else if self.behind[item] {
                let kind = SiteKind::DivergentBarrier;
                self.stop(item, self.kernel.site(kind, location, RegionId::NOWHERE), 0);
            }
        }
        if self.stopped.contains(&true) {
            self.stopped.fill(true);
        }
    }

    fn stop(&mut self, item: usize, site: Site, offset: i64) {
        self.stopped[item] = true;
        let item = [0, 1, 2].map(|axis| self.global_id(item, axis));
        self.faults.push(ItemFault { site, offset, item });
    }

    fn repeat(&mut self, repeat: &Loop, mut active: Vec<usize>) {
        self.assign(&repeat.params, &repeat.initial, &active);
        while !active.is_empty() {
            for stmt in &repeat.body.stmts {
                let Stmt::Break(exit) = stmt else {
                    self.stmt(stmt, &mut active);
                    continue;
                };
                let leaving;
                (leaving, active) = self.split(exit.condition, &active);
                self.assign(&repeat.results, &exit.values, &leaving);
            }
            self.assign(&repeat.params, &repeat.body.yields, &active);
        }
    }

    fn global_id(&self, item: usize, axis: usize) -> u32 {
        word(self.launch, block::GLOBAL_OFFSET, axis)
            + self.id[axis] * word(self.launch, block::ENQUEUED_SIZE, axis)
            + self.items[item][axis]
    }

    fn operation(&self, value: Value, item: usize) -> u64 {
        let Some((op, operands)) = self.kernel.op(value) else {
            unreachable!("a `let` has an operation")
        };
        let ty = self.kernel.ty(value);
        match op {
            Op::Launch(offset) => {
                little_endian(&self.launch[offset as usize..][..ty.bits() as usize / 8])
            }
            Op::LocalId(axis) => self.items[item][usize::from(axis)].into(),
            Op::GroupId(axis) => self.id[usize::from(axis)].into(),
            Op::GlobalId(axis) => self.global_id(item, axis.into()).into(),
            _ => {
                let bits: Bits = operands.iter().map(|&operand| self.get(operand, item)).collect();
                evaluate(op, ty, self.kernel.ty(operands[0]), &bits)
                    .unwrap_or_else(|| unreachable!("{op:?} has no meaning here"))
            }
        }
    }

    fn sub_group(&mut self, operation: &SubGroup, active: &[usize]) {
        let (&[result], size) = (&operation.results[..], operation.size as usize) else { return };
        for items in active.chunk_by(|a, b| a / size == b / size) {
            let operand = operation.operands[0];
            match operation.kind {
                SubGroupKind::Barrier => {}
                SubGroupKind::Ballot => {
                    let votes = items.iter().map(|&item| self.get(operand, item) << (item % size));
                    let ballot = votes.sum();
                    items.iter().for_each(|&item| self.set(result, item, ballot));
                }
                SubGroupKind::Shuffle => {
                    for &item in items {
                        let lane = self.get(operation.operands[1], item) as usize % size;
                        let source = items.iter().find(|&&other| other % size == lane);
                        self.set(result, item, source.map_or(0, |&other| self.get(operand, other)));
                    }
                }
                SubGroupKind::Collective(kind, combine) => {
                    self.collective(kind, combine, operand, result, items)
                }
            }
        }
    }

    fn collective(
        &mut self,
        kind: CollectiveKind,
        combine: Combine,
        operand: Value,
        result: Value,
        active: &[usize],
    ) {
        let (ty, count) = (self.kernel.ty(result), active.len());
        let mut prefixes = vec![combine.identity(ty)];
        for (place, &item) in active.iter().enumerate() {
            let operands = [prefixes[place], self.get(operand, item)];
            prefixes.extend(evaluate(combine.op(), ty, ty, &operands));
        }
        for (place, &item) in active.iter().enumerate() {
            let included = match kind {
                CollectiveKind::Reduce => count,
                CollectiveKind::InclusiveScan => place + 1,
                CollectiveKind::ExclusiveScan => place,
            };
            self.set(result, item, prefixes[included]);
        }
    }

    /// The bytes of a region, as one item sees it.
    fn memory(&mut self, id: RegionId, item: usize) -> &mut [u8] {
        let (region, array) = (self.kernel.region(id), &mut self.arrays[id.index()]);
        let size = region.size.unwrap_or(0) as usize;
        match (region.space, region.param) {
            (Space::Global, Some(position)) => {
                // An implicit parameter is null.
                return self.arguments.get_mut(position as usize).unwrap_or(array);
            }
            (_, Some(position)) => array.resize(self.arguments[position as usize].len(), 0),
            (Space::Private, _) => {
                array.resize(size * self.items.len(), 0);
                return &mut array[size * item..][..size];
            }
            _ if region.slot == Some(block::CONSTANTS) && array.is_empty() => {
                array.extend(&self.kernel.data.constants[region.offset as usize..][..size])
            }
            (Space::Global, None)
                if region.slot.is_some_and(|slot| slot >= block::HEADER_BYTES) =>
            {
                let end = region.offset as usize + size;
                self.variables.resize(self.variables.len().max(end), 0);
                return &mut self.variables[end - size..end];
            }
            _ => array.resize(size, 0),
        }
        array
    }

    fn access(&mut self, access: &Access, item: usize) -> Result<(), SiteKind> {
        if self.get(access.mask, item) == 0 {
            return Ok(());
        }
        let data: Bits = access.data.iter().map(|&value| self.get(value, item)).collect();
        let (ty, mut loaded) = (self.kernel.element_type(access), Bits::new());
        let elements = self.locate(access, item)?.chunks_mut(access.width as usize);
        for (position, bytes) in elements.enumerate().filter(|_| access.intent != Intent::Probe) {
            loaded.push(little_endian(bytes));
            if access.writes() {
                let apply = |op: Op, operands: &[u64]| evaluate(op, ty, ty, operands).unwrap_or(0);
                let after = access.kind.written(loaded[position], &data[position..], apply);
                bytes.copy_from_slice(&after.to_le_bytes()[..bytes.len()]);
            }
        }
        access.results.iter().zip(loaded).for_each(|(&result, bits)| self.set(result, item, bits));
        Ok(())
    }

    fn offset(&self, access: &Access, item: usize) -> i128 {
        access.offset(self.kernel.ty(access.index).signed(self.get(access.index, item)))
    }

    fn locate(&mut self, access: &Access, item: usize) -> Result<&mut [u8], SiteKind> {
        if access.region == RegionId::NOWHERE {
            return Err(SiteKind::WildPointer);
        }
        if access.writes() && !self.kernel.region(access.region).writable {
            return Err(SiteKind::ReadOnly);
        }
        let offset = self.offset(access, item);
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
