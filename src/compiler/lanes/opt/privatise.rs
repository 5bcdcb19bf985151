//! Privatises *accumulators*: small arrays that a kernel only ever combines into, such as a histogram's
//! bins. Atomics go to a nearer copy, which is combined into the real array at the end.

use crate::binary::Target;
use crate::compiler::lanes::{
    Access, AccessKind, Builder, Combine, Compare, Kernel, Location, Op, Pass, Region, RegionId,
    Rewriter, Space, Stmt, Type, Value, Values,
};

#[derive(Clone, Copy, Debug)]
pub struct Accumulator {
    pub region: RegionId,
    pub combine: Combine,
    pub ty: Type,
    pub cells: u32,
}

/// The arguments that nothing can see changing before the kernel ends, as far as they fit `room`.
pub fn accumulators(kernel: &Kernel, mut room: u64) -> Vec<Accumulator> {
    let accesses = kernel.body.accesses();
    let is_alone = kernel.facts.distinct && !kernel.publishes();
    let mut accumulators = Vec::new();
    for (region, id) in kernel.regions.iter().zip((0..).map(RegionId)) {
        let is_argument = is_alone && region.space == Space::Global && region.param.is_some();
        let Some(size) = region.size.filter(|&size| is_argument && size <= room) else { continue };
        let mut own = accesses.iter().filter(|access| access.region == id).peekable();
        let Some(&&first) = own.peek() else { continue };
        let AccessKind::Atomic(combine) = first.kind else { continue };
        // Floats that are summed in parts round differently.
        let is_alike = own.all(|it| {
            let is_blind = it.results.is_empty() && kernel.element_type(it).is_integer();
            (it.kind, it.width) == (first.kind, first.width) && is_blind
        });
        let cells = size as u32 / first.width;
        if is_alike && cells > 0 && region.align >= first.width {
            accumulators.push(Accumulator {
                region: id,
                combine,
                ty: kernel.element_type(first),
                cells,
            });
            room -= size;
        }
    }
    accumulators
}

/// Gives each group of a GPU its own copies in local memory, or each run of a CPU's in its workspace.
pub fn privatise_atomics(kernel: Kernel, accumulators: &[Accumulator], target: Target) -> Kernel {
    if accumulators.is_empty() {
        return kernel;
    }
    let mut cx = Rewriter::new(&kernel);
    let (space, [opens, closes]) = match target.is_cpu() {
        true => (
            Space::Workspace,
            [Op::OpensRun, Op::ClosesRun].map(|op| cx.new.op(op, Type::Bool, &[])),
        ),
        false => (Space::Local, [Value::TRUE; 2]),
    };
    let copy = |accumulator: &Accumulator| {
        let bytes = kernel.region(accumulator.region).size.unwrap_or(0);
        let copy = cx.new.kernel.add_region(Region::array("accumulator", space, bytes, 16));
        for_each_cell(&mut cx.new, opens, accumulator, |new, index, identity| {
            new.store(copy, index, identity, Value::TRUE)
        });
        (accumulator.region, copy)
    };
    // Each real array, and its copy.
    let copies: Vec<(RegionId, RegionId)> = accumulators.iter().map(copy).collect();
    let mut redirect = |cx: &mut Rewriter<'_>, stmt: &Stmt| {
        let Stmt::Access(old) = stmt else { return None };
        let &(_, region) = copies.iter().find(|it| it.0 == old.region)?;
        let access = Access { region, align: old.width, ..cx.translate(old) };
        Some(cx.append(access))
    };
    cx.new.barrier(false, Location::default());
    redirect.block(&mut cx, &kernel.body);
    cx.new.barrier(false, Location::default());
    for (accumulator @ &Accumulator { combine, ty, .. }, &(real, copy)) in
        accumulators.iter().zip(&copies)
    {
        for_each_cell(&mut cx.new, closes, accumulator, |new, index, identity| {
            let total = new.load(copy, index, ty);
            let atomic = Access::new(AccessKind::Atomic(combine), real, index, ty.bits() / 8);
            let mask = new.cmp(Compare::Ne, total, identity);
            new.access(Access { data: Values::from_elem(total, 1), mask, ..atomic }, ty, 0);
        });
    }
    cx.new.finish()
}

/// Shares an accumulator's cells among the group, if `is_due`. `body` gets an index, and the identity.
fn for_each_cell(
    new: &mut Builder,
    is_due: Value,
    accumulator: &Accumulator,
    body: impl Fn(&mut Builder, Value, Value),
) {
    let identity = new.constant(accumulator.ty, accumulator.combine.identity(accumulator.ty));
    let (first, cells, step) =
        (new.linear_local_id(), new.word(accumulator.cells), new.group_items());
    new.when(is_due, true, |new| {
        new.count(first, cells, step, |new, index| body(new, index, identity))
    });
}
