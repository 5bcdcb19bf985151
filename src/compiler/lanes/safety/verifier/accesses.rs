//! What the verifier demands of each access: that it is in bounds, aligned, and allowed to write.

use std::cell::LazyCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::host::{Host, Proof};
use super::polynomial::{Polynomial, at_most};
use super::symbols::Literal;
use super::{Dispatch, Effort, Prover, Purpose};
use crate::binary::block::{self, Role, status};
use crate::binary::{Facts, ParamKind, Precondition, Target, printing};
use crate::compiler::lanes::{
    Access, Delta, Failure, Kernel, MadeUp, Region, RegionId, Scope, Space, Stmt, Type, Uniformity,
    Value, validate,
};

/// With a displacement up to this, an index that is in a small region fits 32 bits.
const MAX_DISPLACEMENT: u32 = 1 << 28;
/// How many of the innermost lanes that are known to be active are tried.
const WITNESSES: usize = 3;
/// The made-up launches on which the bounds in a precondition are compared.
const SAMPLED_LAUNCHES: u64 = 48;

/// What the accesses of verified code rest on.
#[derive(Default)]
pub struct Verdict {
    pub precondition: Precondition,
    /// The bytes of the workspace that must be zero as a launch starts.
    pub zeroed: Vec<Range<u64>>,
}

/// Memory that the device gives a region.
struct Extent {
    size: Polynomial,
    /// A power of two that divides its address.
    align: u32,
    is_writable: bool,
}

/// Fails with the first access that it cannot prove. `host` has what earlier passes ask of a launch.
pub fn verify_accesses(
    kernel: &Kernel,
    dispatch: &Dispatch<'_>,
    host: Host,
) -> Result<Verdict, String> {
    validate(kernel)?;
    check_layout(kernel)?;
    let mut prover = Prover::new(kernel, dispatch, Purpose::Verification, host);
    let uniformity = LazyCell::new(|| Uniformity::of(kernel, Scope::Thread));
    let is_uniform = |value: Value| uniformity.step(value, 0) == Delta::Exact(0);
    let (mut checks, mut extents) = (FxHashMap::default(), FxHashMap::default());
    let mut complaint = None;
    prover.walk(&mut |prover, run| {
        let mut accesses = Vec::new();
        for stmt in run.iter().filter(|_| complaint.is_none()) {
            match stmt {
                // Only a CPU's code stops at a check that fails.
                Stmt::Check(check)
                    if dispatch.target.is_cpu() && check.failure != Failure::Skip =>
                {
                    _ = checks.insert(check.token, check.holds)
                }
                Stmt::Access(access) => accesses.push(access),
                _ => {}
            }
        }
        accesses.sort_by_key(|it| (it.mask, &it.tokens, it.region, it.index, it.scale));
        for alike in accesses.chunk_by(|a, b| (a.mask, &a.tokens) == (b.mask, &b.tokens)) {
            let passed = alike[0].tokens.iter().filter_map(|token| checks.get(token).copied());
            let known: Vec<Literal> = passed.chain([alike[0].mask]).map(|it| (it, true)).collect();
            prover.assuming(&known, |prover| {
                for family in alike
                    .chunk_by(|a, b| (a.region, a.index, a.scale) == (b.region, b.index, b.scale))
                {
                    let region = family[0].region;
                    let extent = extents
                        .entry(region)
                        .or_insert_with(|| prover.extent(region, dispatch.facts));
                    let fault =
                        prover.fault_in(family, extent.as_ref(), dispatch.target, &is_uniform);
                    complaint =
                        complaint.take().or(fault.map(|fault| describe(kernel, family[0], fault)));
                }
            });
        }
    });
    let bytes = |&id: &RegionId| bytes_of(kernel.region(id));
    let zeroed = prover.slots.relied_on.iter().map(bytes).collect();
    let launches = (0..SAMPLED_LAUNCHES)
        .map(|seed| kernel.made_up_launch(dispatch.facts, MadeUp::Random(seed)));
    let verdict = || Ok(Verdict { precondition: prover.into_host().finish(launches), zeroed });
    complaint.map_or_else(verdict, Err)
}

fn describe(kernel: &Kernel, access: &Access, fault: &str) -> String {
    let (name, line) = (&kernel.region(access.region).name, access.location.line);
    format!("the access to `{name}` at %{} on line {line} may be {fault}", access.index.0)
}

fn bytes_of(region: &Region) -> Range<u64> {
    region.offset..region.offset.saturating_add(region.size.unwrap_or(0))
}

/// The device gives each space room up to the end of its last array. None may overlap another.
fn check_layout(kernel: &Kernel) -> Result<(), String> {
    let is_placed = |it: &&Region| it.slot.is_none() && it.size != Some(0);
    let mut arrays: Vec<&Region> = kernel.regions.iter().filter(is_placed).collect();
    arrays.sort_by_key(|array| (array.space as u8, array.offset));
    let overlap = arrays
        .windows(2)
        .find(|it| it[0].space == it[1].space && bytes_of(it[0]).end > it[1].offset);
    overlap.map_or(Ok(()), |pair| Err(format!("`{}` overlaps `{}`", pair[0].name, pair[1].name)))
}

impl Prover<'_> {
    /// What the signature and the program say that a region is, if it is memory at all.
    fn extent(&mut self, id: RegionId, facts: &Facts) -> Option<Extent> {
        let kernel = self.symbols.kernel;
        let (region, signature) = (kernel.region(id), &kernel.signature);
        let within = |bytes: u64, align: u32, is_writable: bool| {
            let align = 1 << (region.offset | u64::from(align)).trailing_zeros();
            let size = i128::from(region.size?).into();
            (bytes_of(region).end <= bytes).then_some(Extent { size, align, is_writable })
        };
        let slot = match (region.space, region.slot) {
            (Space::Global, None) => return None,
            (Space::Private, None) => return within(u64::MAX, block::PRIVATE_ALIGN, true),
            (_, None) => return within(u64::MAX, block::LOCAL_ALIGN, true),
            (Space::Global, Some(block::STATUS)) => {
                return within(status::BYTES.into(), status::ALIGN, true);
            }
            (Space::Global, Some(block::CONSTANTS)) => {
                return within(kernel.data.constants.len() as u64, block::CONSTANTS_ALIGN, false);
            }
            (_, Some(slot)) => slot,
        };
        let position = block::Slots::of(signature).offsets.iter().position(|&it| it == slot)?;
        let param = signature.param(position)?;
        let role = position.checked_sub(signature.params.len()).map(|it| signature.implicit[it].0);
        let is_writable =
            matches!(param.kind, ParamKind::Local | ParamKind::Buffer { written: true });
        let align = match (param.kind, region.space, role) {
            (_, Space::Global, Some(Role::Variables)) => {
                return within(param.data.size.into(), param.data.align, is_writable);
            }
            (_, Space::Global, Some(Role::Printing)) => {
                return within(printing::BYTES.into(), param.data.align, true);
            }
            (ParamKind::Local, Space::Local, _) => block::LOCAL_ALIGN,
            (ParamKind::ReadOnly | ParamKind::Buffer { .. }, Space::Global, _) => {
                param.data.align.max(if facts.aligned { Facts::ALIGNMENT } else { 1 })
            }
            _ => return None,
        };
        let size = self.inputs.word(&mut self.symbols, slot + block::SLOT_SIZE, Type::I64);
        (region.offset == 0).then_some(Extent { size, align, is_writable })
    }

    /// What may be wrong with some accesses that differ only in their displacement.
    fn fault_in(
        &mut self,
        family: &[&Access],
        extent: Option<&Extent>,
        target: Target,
        is_uniform: &dyn Fn(Value) -> bool,
    ) -> Option<&'static str> {
        let Some(extent) = extent else { return Some("outside all memory") };
        if !extent.is_writable && family.iter().any(|access| access.writes()) {
            return Some("a write to read-only memory");
        }
        // A CPU minds only the alignment of what it locks.
        let is_global = self.symbols.kernel.region(family[0].region).space == Space::Global;
        let are_aligned = |this: &mut Self| {
            let minds = |access: &&&Access| !target.is_cpu() || is_global && access.is_atomic();
            family.iter().filter(minds).fold(Proof::Always, |all, access| {
                let own = this.prove_access_aligned(access, extent);
                this.symbols.host.both(all, own)
            })
        };
        let prove = |this: &mut Self| match are_aligned(this) {
            Proof::Failed => Proof::Failed,
            aligned => {
                let in_bounds = this.prove_in_bounds(family, extent);
                this.symbols.host.both(aligned, in_bounds)
            }
        };
        // An access that is the same in every lane is made once, for whichever lane wants it.
        let first = family[0];
        let mut witnesses: Vec<_> = self
            .context
            .witnesses
            .iter()
            .rev()
            .take(WITNESSES)
            .map(|&it| Some((it, true)))
            .collect();
        witnesses.retain(|_| is_uniform(first.index) && is_uniform(first.mask));
        witnesses.push(None);
        // A check that remains gives a short proof, which asks nothing of the host.
        let is_checked = first.mask != Value::TRUE || !first.tokens.is_empty();
        let glance = is_checked.then_some(Effort::GLANCE);
        let mut best = Proof::Failed;
        for effort in glance.into_iter().chain([Effort::USUAL]).chain(Effort::FURTHER) {
            let prove = |this: &mut Self| match effort {
                Effort::GLANCE => this.without_host(prove),
                _ => prove(this),
            };
            for witness in &witnesses {
                let proof =
                    self.assuming(witness.as_slice(), |this| this.in_every_case(effort, &prove));
                best = self.symbols.host.either(best, proof);
                if self.is_met(proof) && self.accept(best) {
                    return None;
                }
            }
            if best != Proof::Failed && effort == Effort::FURTHER[1] {
                break;
            }
            if Effort::FURTHER.contains(&effort) && self.is_unreachable(effort) {
                return None;
            }
        }
        (!self.accept(best)).then_some(())?;
        Some(if are_aligned(self) == Proof::Failed { "misaligned" } else { "out of bounds" })
    }

    fn prove_in_bounds(&mut self, family: &[&Access], extent: &Extent) -> Proof {
        let Access { index, scale, .. } = *family[0];
        let start = |access: &&Access| i128::from(access.displacement);
        let first = family.iter().map(start).min().unwrap_or(0);
        let end = family.iter().map(|it| start(it) + i128::from(it.bytes())).max().unwrap_or(0);
        let claims = |index: &Polynomial| {
            let scaled = index * i128::from(scale);
            vec![-&(&scaled + first), at_most(&scaled, end, &extent.size)]
        };
        let most = self.symbols.interval(&extent.size).map_or(i128::MAX, |(_, most)| most);
        let is_small =
            most <= Facts::SMALL_BYTES.into() && first.unsigned_abs() <= MAX_DISPLACEMENT.into();
        self.prove_of(index, &claims, is_small || self.symbols.kernel.ty(index) == Type::I64)
    }

    /// Where an access starts in its region, as far as the low 32 bits go.
    pub(super) fn offset(&self, access: &Access) -> Polynomial {
        &(&self.symbols.of(access.index) * i128::from(access.scale))
            + i128::from(access.displacement)
    }

    fn prove_access_aligned(&mut self, access: &Access, extent: &Extent) -> Proof {
        let (align, region) =
            (access.align.max(access.width), self.symbols.kernel.region(access.region));
        let mut address = self.offset(access);
        match region.slot {
            _ if extent.align >= align => {}
            Some(slot) if region.param.is_some() => {
                address = &address + &self.inputs.word(&mut self.symbols, slot, Type::I64)
            }
            _ => return Proof::Failed,
        }
        self.prove_aligned(&address, align.ilog2())
    }
}
