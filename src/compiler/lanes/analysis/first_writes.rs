//! Proves that a group fills a local array before it reads any of it.
//!
//! Each item is run as far as its first barrier, with only its local id known.

use crate::compiler::lanes::{
    Access, Block, Intent, Kernel, Op, RegionId, Stmt, Value, evaluate, places,
};

/// The most statements that one item is followed for.
const FUEL: usize = 2000;

pub fn is_written_before_read(kernel: &Kernel, region: RegionId) -> bool {
    let (Some(group), Some(size)) = (kernel.group, kernel.region(region).size) else {
        return false;
    };
    let mut written = vec![false; size as usize];
    let mut run = Run { kernel, region, id: [0; 3], known: Vec::new(), fuel: 0 };
    for id in places(group) {
        run.start(id);
        if run.block(&kernel.body, &mut written) != Ending::Barrier {
            return false;
        }
    }
    if written.iter().all(|&byte| byte) {
        return true;
    }
    // Padding is left unwritten. That is fine if every read is at a place that only the id decides.
    let mut reads = kernel.body.accesses();
    reads.retain(|access| access.region == region && access.reads());
    places(group).all(|id| {
        run.start(id);
        reads.iter().all(|read| {
            // A read outside the array is never made.
            let is_written =
                |span| written.get(span).is_none_or(|it: &[bool]| !it.contains(&false));
            run.span(read).is_some_and(is_written)
        })
    })
}

/// How a statement or a block ended for one item.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Next,
    Break,
    Barrier,
    GiveUp,
}

struct Run<'a> {
    kernel: &'a Kernel,
    region: RegionId,
    id: [u32; 3],
    /// The parameters and results whose value is known.
    known: Vec<Option<u64>>,
    fuel: usize,
}

impl Run<'_> {
    fn start(&mut self, id: [u32; 3]) {
        self.known.clear();
        self.known.resize(self.kernel.values.len(), None);
        (self.id, self.fuel) = (id, FUEL);
    }

    fn value(&mut self, value: Value) -> Option<u64> {
        self.fuel = self.fuel.checked_sub(1)?;
        match self.kernel.op(value) {
            Some((Op::LocalId(axis), _)) => Some(self.id[usize::from(axis)].into()),
            Some((op, operands)) => {
                let mut bits = [0; 3];
                for (bits, &operand) in bits.iter_mut().zip(operands) {
                    *bits = self.value(operand)?;
                }
                let ty = self.kernel.ty(value);
                evaluate(op, ty, self.kernel.ty(*operands.first()?), &bits[..operands.len()])
                    .filter(|_| !ty.is_float())
            }
            None => self.kernel.constant(value).or(self.known[value.index()]),
        }
    }

    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let values: Vec<Option<u64>> = sources.iter().map(|&source| self.value(source)).collect();
        targets.iter().zip(values).for_each(|(target, value)| self.known[target.index()] = value);
    }

    fn span(&mut self, access: &Access) -> Option<std::ops::Range<usize>> {
        let index = self.kernel.ty(access.index).signed(self.value(access.index)?);
        let start = u32::try_from(access.offset(index)).unwrap_or(u32::MAX) as usize;
        Some(start..start + access.bytes() as usize)
    }

    fn block(&mut self, block: &Block, written: &mut [bool]) -> Ending {
        let mut endings = block.stmts.iter().map(|stmt| self.stmt(stmt, written));
        endings.find(|&ending| ending != Ending::Next).unwrap_or(Ending::Next)
    }

    fn stmt(&mut self, stmt: &Stmt, written: &mut [bool]) -> Ending {
        let region = self.region;
        let matters = |stmt: &Stmt| match stmt {
            Stmt::Access(access) => access.region == region && access.reads(),
            _ => matches!(stmt, Stmt::Barrier { .. }),
        };
        let is_own = |stmt: &Stmt| matches!(stmt, Stmt::Access(it) if it.region == region);
        match stmt {
            Stmt::Barrier { .. } => Ending::Barrier,
            Stmt::Access(_) if matters(stmt) => Ending::GiveUp,
            Stmt::Access(access)
                if access.region == region
                    && access.intent == Intent::Needed
                    && self.value(access.mask) == Some(1) =>
            {
                if let Some(bytes) = self.span(access).and_then(|span| written.get_mut(span)) {
                    bytes.fill(true);
                }
                Ending::Next
            }
            Stmt::If(branch) if let Some(truth) = self.value(branch.condition) => {
                let side = branch.side(truth != 0);
                let ending = self.block(side, written);
                self.assign(&branch.results, &side.yields);
                ending
            }
            Stmt::If(branch) => {
                branch.results.iter().for_each(|result| self.known[result.index()] = None);
                if stmt.any(&mut |inner| matters(inner)) { Ending::GiveUp } else { Ending::Next }
            }
            Stmt::Loop(repeat) if !stmt.any(&mut |inner| matters(inner) || is_own(inner)) => {
                repeat.results.iter().for_each(|result| self.known[result.index()] = None);
                Ending::Next
            }
            Stmt::Loop(repeat) => {
                self.assign(&repeat.params, &repeat.initial);
                loop {
                    match self.block(&repeat.body, written) {
                        Ending::Next if self.fuel > 0 => self.fuel -= 1,
                        Ending::Next => return Ending::GiveUp,
                        Ending::Break => return Ending::Next,
                        ending => return ending,
                    }
                    self.assign(&repeat.params, &repeat.body.yields);
                }
            }
            Stmt::Break(exit) => match self.value(exit.condition) {
                Some(0) => Ending::Next,
                Some(_) => Ending::Break,
                None => Ending::GiveUp,
            },
            _ => Ending::Next,
        }
    }
}
