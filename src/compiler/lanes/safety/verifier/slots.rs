//! Follows integers through a CPU's workspace, where they wait for the rest of their group.
//!
//! Only this code writes there. So a load gives something that one of the region's stores wrote, or
//! else the zero that the device is told to put there first.

use rustc_hash::FxHashMap;

use super::Prover;
use super::host::Bound;
use super::polynomial::Polynomial;
use super::search::{TIGHTEST, VAST};
use super::symbols::Fact;
use crate::compiler::lanes::{Access, Kernel, Op, Range, RegionId, Space, Value};

/// A larger region would take too long to zero.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Slots {
    contents: FxHashMap<RegionId, Contents>,
    /// Where each loaded value came from.
    sources: FxHashMap<Value, RegionId>,
    /// The regions that must start as zeros.
    pub relied_on: Vec<RegionId>,
}

/// What the stores so far may have put in a region.
struct Contents {
    /// Upper bounds on a value, and on its negation.
    bounds: [Bound; 2],
    zeros: u32,
    stores_left: usize,
}

impl Slots {
    pub fn of(kernel: &Kernel) -> Self {
        let mut accesses = kernel.body.accesses();
        accesses.retain(|access| kernel.region(access.region).space == Space::Workspace);
        accesses.sort_by_key(|access| access.region);
        let mut slots = Self::default();
        for own in accesses.chunk_by(|a, b| a.region == b.region) {
            let (region, ty) = (own[0].region, kernel.element_type(own[0]));
            let is_whole = |access: &&Access| {
                !access.is_atomic()
                    && (kernel.element_type(access), 8 * access.width) == (ty, ty.bits())
            };
            let is_small = kernel.region(region).size.is_some_and(|size| size <= MAX_BYTES);
            if is_small && ty.is_integer() && own.iter().all(is_whole) {
                let stores_left = own.iter().filter(|access| access.writes()).count();
                let bounds = [Bound::constant(Some(0)); 2];
                slots.contents.insert(region, Contents { bounds, zeros: u64::BITS, stores_left });
            }
        }
        slots
    }
}

impl Prover<'_> {
    /// Defines an access's results, and notes what it stores.
    pub fn follow_access(&mut self, access: &Access) {
        let is_torn = |this: &Self| !this.is_aligned(&this.offset(access), access.width.ilog2());
        if self.slots.contents.contains_key(&access.region) && is_torn(self) {
            self.slots.contents.remove(&access.region);
        }
        for &result in &access.results {
            let full = Range::full(self.symbols.kernel.ty(result));
            let range = if access.width < 4 {
                Range::between(0, (1 << (8 * access.width)) - 1)
            } else {
                full
            };
            match self.slots.contents.get(&access.region) {
                Some(&Contents { bounds, zeros, stores_left: 0 }) => {
                    self.define_kept(result, access.region, bounds, zeros)
                }
                _ => self.symbols.define_unknown(result, range),
            }
            if self.slots.contents.contains_key(&access.region) {
                self.slots.sources.insert(result, access.region);
            }
        }
        let Some(mut contents) = self.slots.contents.remove(&access.region) else { return };
        for &stored in &access.data {
            // A lane may put back what it has just loaded.
            let (mask, stored) = match self.symbols.kernel.op(stored) {
                Some((Op::Select, &[mask, new, old]))
                    if self.slots.sources.get(&old) == Some(&access.region) =>
                {
                    (mask, new)
                }
                _ => (Value::TRUE, stored),
            };
            let read = self.symbols.read(stored);
            for (known, goal) in contents.bounds.iter_mut().zip([read.clone(), -&read]) {
                // Most arrays hold data, which the first store shows to have no useful bound.
                if known.at_launch.is_none() && !known.is_at_most(VAST) {
                    *known = Bound::default();
                    continue;
                }
                self.refuel();
                let bound = self.assuming(&[(access.mask, true), (mask, true)], |this| {
                    this.upper(&goal, TIGHTEST)
                });
                *known = self.symbols.host.looser(*known, bound);
            }
            contents.zeros = contents.zeros.min(self.symbols.range(stored).zeros);
        }
        contents.stores_left -= usize::from(access.writes());
        self.slots.contents.insert(access.region, contents);
    }

    fn define_kept(&mut self, value: Value, region: RegionId, bounds: [Bound; 2], zeros: u32) {
        let ty = self.symbols.kernel.ty(value);
        let (full, [hi, negated_lo]) = (Range::full(ty).wide(), bounds.map(|bound| bound.constant));
        let (lo, hi) = (
            negated_lo.map_or(full.0, |it| full.0.max(-it)),
            hi.map_or(full.1, |it| full.1.min(it)),
        );
        let range = Range::wrapped(ty, lo, hi, zeros);
        self.symbols.define_unknown(value, range);
        let own = self.symbols.of(value);
        let law = |(bound, side): (Bound, Polynomial)| {
            Some(Fact::new(&side - &self.host_symbol(bound.at_launch?), []))
        };
        let laws: Vec<Fact> =
            bounds.into_iter().zip([own.clone(), -&own]).filter_map(law).collect();
        if (range != Range::full(ty) || !laws.is_empty()) && !self.slots.relied_on.contains(&region)
        {
            self.slots.relied_on.push(region);
        }
        if let Some(symbol) = own.leading() {
            self.symbols.info_mut(symbol).set_laws(laws);
        }
    }
}
