//! Makes the code with which a GPU records a launch's first fault in its status record.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::binary::Site;
use crate::binary::block::status;
use crate::compiler::lanes::{
    Access, AccessKind, Block, Builder, Check, Compare, Failure, Fault, Kernel, Op, Pass, RegionId,
    Rewriter, Stmt, Type, Unchanged, Value, Values, needed_values, rewrite,
};

/// One branch reports this many checks; more would keep too many indices alive.
const CHECKS_PER_REPORT: usize = 12;

/// Keeps the sites that some check still names, each once.
pub fn number_sites(mut kernel: Kernel) -> Kernel {
    let (old, mut sites) = (std::mem::take(&mut kernel.sites), Vec::new());
    let mut numbers: FxHashMap<&Site, u32> = FxHashMap::default();
    kernel.body.walk_mut(&mut |stmt| {
        if let Stmt::Check(Check { failure: Failure::Fault(fault), .. }) = stmt {
            let site = &old[fault.site as usize];
            fault.site = *numbers.entry(site).or_insert_with(|| {
                sites.push(site.clone());
                sites.len() as u32 - 1
            });
        }
    });
    Kernel { sites: Arc::new(sites), ..kernel }
}

/// Replaces each run of checks by one rarely taken branch, which records the first that failed. Their
/// accesses must have been masked or clamped. A thread that `leaves` then ends, so the branch need not rejoin.
pub fn record_faults(kernel: Kernel, leaves: bool) -> Kernel {
    if kernel.sites.is_empty() {
        kernel
    } else {
        rewrite(&kernel, &mut Record { is_hot: needed_values(&kernel, true), leaves })
    }
}

struct Record {
    /// Whether each value is needed when no check fails. Each report computes the rest for itself.
    is_hot: Vec<bool>,
    leaves: bool,
}

/// Computes an old value here, unless it is visible already.
fn recompute(cx: &mut Rewriter<'_>, value: Value) {
    if !cx.has(value) {
        Stmt::Let(value).operands(cx.old).into_iter().for_each(|operand| recompute(cx, operand));
        cx.copy(&mut Unchanged, &Stmt::Let(value));
    }
}

impl Pass for Record {
    fn block(&mut self, cx: &mut Rewriter<'_>, block: &Block) -> Values {
        let mut checks = Vec::new();
        for stmt in &block.stmts {
            match stmt {
                Stmt::Check(check) if check.fault().is_some() => {
                    if checks.len() == CHECKS_PER_REPORT {
                        report(cx, &std::mem::take(&mut checks), self.leaves);
                    }
                    checks.push(check);
                }
                Stmt::Let(value) if !self.is_hot[value.index()] => {}
                Stmt::Let(_) | Stmt::Access(_) => cx.copy(self, stmt),
                _ => {
                    report(cx, &std::mem::take(&mut checks), self.leaves);
                    cx.copy(self, stmt);
                }
            }
        }
        report(cx, &checks, self.leaves);
        cx.get_all(&block.yields)
    }
}

/// Details of a fault, which mean something where `failed` is true.
#[derive(Clone)]
struct Found {
    failed: Value,
    details: Values,
}

/// The details of the first that failed.
fn first_of(new: &mut Builder, all: Vec<Found>) -> Option<Found> {
    all.into_iter().rev().reduce(|later, Found { failed, details }| {
        let pairs = details.into_iter().zip(later.details);
        let details = pairs.map(|(own, other)| new.select(failed, own, other)).collect();
        Found { failed: new.or(failed, later.failed), details }
    })
}

/// The status word, the index and the global id for a check's first suspect that failed.
fn found(new: &mut Builder, fault: &Fault) -> Option<Found> {
    let mut suspects = Vec::new();
    for suspect in &fault.suspects {
        let details = [suspect.index].into_iter().chain(suspect.offset.map(|it| new.word(it)));
        let details = details.collect();
        suspects.push(Found { failed: new.and_not(suspect.active, suspect.holds), details });
    }
    let Found { failed, details } = first_of(new, suspects)?;
    let place = [new.word(status::FIRST_SITE + fault.site), details[0]];
    let item = [0, 1, 2].map(|axis| new.binary(Op::Add, fault.item[axis], details[1 + axis]));
    Some(Found { failed, details: place.into_iter().chain(item).collect() })
}

/// The same for the first of some faults, with its byte offset in place of its index. Those that scale
/// their indices alike are chosen among first, since LLVM would widen each index in the hot code.
fn first_found(new: &mut Builder, faults: &[&Fault]) -> Option<Found> {
    let form = |it: &Fault| (it.scale, it.displacement, new.ty(it.suspects[0].index));
    let runs: Vec<_> = faults.chunk_by(|a, b| form(a) == form(b)).collect();
    let of_run = |run: &[&Fault]| {
        let all = run.iter().filter_map(|fault| found(new, fault)).collect();
        let mut first = first_of(new, all)?;
        let index = new.convert(first.details[1], Type::I64);
        let [scale, displacement] =
            [run[0].scale.into(), run[0].displacement.into()].map(|it| new.int(Type::I64, it));
        first.details[1] = new.multiply_add(index, scale, displacement);
        Some(first)
    };
    let all = runs.into_iter().filter_map(of_run).collect();
    first_of(new, all)
}

fn report(cx: &mut Rewriter<'_>, checks: &[&Check], leaves: bool) {
    let any_failed = checks.iter().fold(Value::FALSE, |any, check| {
        let holds = cx.get(check.holds);
        let failed = cx.new.not(holds);
        cx.new.or(any, failed)
    });
    cx.branch(any_failed, true, |cx, has_failed| {
        if has_failed {
            let items =
                checks.iter().filter_map(|check| check.fault()).flat_map(|fault| fault.item);
            items.for_each(|id| recompute(cx, id));
            let checks: Vec<Check> = checks.iter().map(|check| cx.translate_check(check)).collect();
            record_first(&mut cx.new, &checks);
            cx.new.check(if leaves { Value::FALSE } else { Value::TRUE }, Failure::Stop);
        }
        Values::new()
    });
}

fn record_first(new: &mut Builder, checks: &[Check]) {
    let faults: Vec<&Fault> = checks.iter().filter_map(Check::fault).collect();
    let Some(Found { details, .. }) = first_found(new, &faults) else { return };
    let (running, claim) = (new.word(status::RUNNING), new.status(AccessKind::CompareExchange));
    let claim = Access { data: [running, details[0]][..].into(), ..claim };
    let before = new.access(claim, Type::I32, 1)[0];
    let (is_first, index) = (new.cmp(Compare::Eq, before, running), new.word(status::OFFSET / 8));
    new.store(RegionId::STATUS, index, details[1], is_first);
    let item = Access::new(AccessKind::Store, RegionId::STATUS, new.word(status::ITEM / 4), 4);
    new.access(Access { data: details[2..].into(), mask: is_first, ..item }, Type::I32, 0);
}
