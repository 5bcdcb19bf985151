//! Joins accesses to neighbouring elements into one.

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{
    Access, AccessKind, Block, Kernel, RegionId, Space, Stmt, Type, Value,
};

const MAX_ELEMENTS: usize = 4;
/// Accesses are joined only within runs of this many statements, as each is compared with the rest.
const WINDOW: usize = 4096;

/// What accesses must share to be joined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Family {
    kind: AccessKind,
    region: RegionId,
    index: Value,
    scale: u32,
    mask: Value,
    width: u32,
    ty: Type,
}

pub fn merge_accesses(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    merge_block(kernel, &mut body);
    kernel.body = body;
}

fn may_alias(kernel: &Kernel, a: RegionId, b: RegionId) -> bool {
    let is_argument = |id: RegionId| {
        kernel.region(id).space == Space::Global && kernel.region(id).param.is_some()
    };
    a == b || (!kernel.facts.distinct && is_argument(a) && is_argument(b))
}

fn merge_block(kernel: &Kernel, block: &mut Block) {
    // Members of an open family may move past everything seen since it was opened.
    let mut open: FxHashMap<Family, Vec<(i32, usize)>> = FxHashMap::default();
    let mut closed = Vec::new();
    for (position, stmt) in block.stmts.iter_mut().enumerate() {
        stmt.blocks_mut().for_each(|inner| merge_block(kernel, inner));
        if position.is_multiple_of(WINDOW) {
            closed.extend(open.drain().map(|(_, members)| members));
        }
        match stmt {
            Stmt::Let(_) => {}
            // On a CPU, a fault's note is all that keeps the next access from being made.
            Stmt::Access(access) if !access.is_fault_note() => {
                let own = family(kernel, access);
                let conflicts = |other: &Family, members: &mut Vec<(i32, usize)>| {
                    let overlaps =
                        |&(at, _): &(i32, usize)| at.abs_diff(access.displacement) < access.width;
                    let is_ordered = access.writes() || other.kind == AccessKind::Store;
                    is_ordered
                        && may_alias(kernel, access.region, other.region)
                        && (own != Some(*other) || members.iter().any(overlaps))
                };
                closed.extend(open.extract_if(conflicts).map(|(_, members)| members));
                if let Some(own) = own {
                    open.entry(own).or_default().push((access.displacement, position));
                }
            }
            _ => closed.extend(open.drain().map(|(_, members)| members)),
        }
    }
    closed.extend(open.into_values());
    let mut stmts: Vec<Option<Stmt>> =
        std::mem::take(&mut block.stmts).into_iter().map(Some).collect();
    for mut members in closed {
        members.sort_unstable();
        join_family(&mut stmts, &members);
    }
    block.stmts = stmts.into_iter().flatten().collect();
}

fn family(kernel: &Kernel, access: &Access) -> Option<Family> {
    let Access { kind, region, index, scale, mask, width, .. } = *access;
    let is_plain = matches!(kind, AccessKind::Load | AccessKind::Store)
        && !access.volatile
        && access.count() == 1;
    let ty = kernel.element_type(access);
    is_plain.then_some(Family { kind, region, index, scale, mask, width, ty })
}

/// Joins runs of `members`, which are in address order. Loads move up and stores down.
fn join_family(stmts: &mut [Option<Stmt>], members: &[(i32, usize)]) {
    let mut run: Option<(Access, usize)> = None;
    for &(_, position) in members {
        let Some(Stmt::Access(next)) = stmts[position].take() else { continue };
        // An element aligned for a whole run starts its own.
        let continues = |run: &Access| {
            run.count() < MAX_ELEMENTS
                && run.displacement + run.bytes() as i32 == next.displacement
                && next.align < MAX_ELEMENTS as u32 * next.width
        };
        match &mut run {
            Some((joined, at)) if continues(joined) => {
                *at = if next.writes() { position.max(*at) } else { position.min(*at) };
                joined.data.extend(next.data);
                joined.results.extend(next.results);
            }
            _ => {
                if let Some((joined, at)) = run.replace((next, position)) {
                    stmts[at] = Some(Stmt::Access(joined));
                }
            }
        }
    }
    if let Some((joined, at)) = run {
        stmts[at] = Some(Stmt::Access(joined));
    }
}
