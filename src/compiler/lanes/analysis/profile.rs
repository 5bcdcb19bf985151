//! An estimate of where a kernel's time goes, from which back ends choose a tile.

use rustc_hash::FxHashMap;

use crate::compiler::lanes::{
    ALL_AXES, Access, Axes, Block, CollectiveKind, Intent, Kernel, Loop, Op, Scope, Space, Stmt,
    Type, Uniformity, Value,
};

/// What a loop is taken to run for, if nothing smaller is proved.
const USUAL_TRIPS: u64 = 32;
/// The size of a check, with its masks and its report, where nothing is known of a launch.
const CHECK_SIZE: usize = 40;
/// A load, an operation and a store.
const ATOMIC_COST: f64 = 3.0;
/// How often a branch that is almost never taken is.
const COLD_WEIGHT: f64 = 0.01;
/// How deep into an index its terms are looked for.
const INDEX_DEPTH: u32 = 6;
const CLASSES: usize = ALL_AXES as usize + 1;

/// Amounts for one work-item, split by the set of axes along which the work varies.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByAxes([f64; CLASSES]);

impl ByAxes {
    /// The amount for a tile with this many parts along each axis, counting shared work once.
    pub fn in_tile(&self, parts: [u32; 3]) -> f64 {
        let copies = |axes: usize| {
            (0..3).filter(|axis| axes >> axis & 1 == 1).map(|axis| parts[axis]).product::<u32>()
        };
        self.0.iter().enumerate().map(|(axes, amount)| amount * f64::from(copies(axes))).sum()
    }

    /// The same, for just the work that varies along x.
    pub fn along_x(&self, parts: [u32; 3]) -> f64 {
        self.in_tile(parts) - self.in_tile([0, parts[1], parts[2]])
    }

    fn add(&mut self, axes: Axes, amount: f64) {
        self.0[usize::from(axes)] += amount;
    }
}

/// The profile of a kernel. Work in loops counts once for each trip expected.
#[derive(Debug, Default)]
pub struct Profile {
    pub arithmetic: ByAxes,
    /// Elements loaded or stored.
    pub accesses: ByAxes,
    /// Those of them that neighbours along x do not access side by side.
    pub scattered: f64,
    /// How many of those stand in its code.
    pub scattered_sites: usize,
    /// The work that vectors do little faster than scalars.
    pub serial: f64,
    /// The bytes in all the arguments of a typical launch, and in its [outputs](Kernel::outputs).
    pub argument_bytes: Option<u64>,
    pub output_bytes: Option<u64>,
    /// Those of the scattered ones where each item walks along a row of its own.
    strided: f64,
    /// The most bytes from one such row to the next.
    row_bytes: u64,
    /// The 32-bit words that the hungriest nest of loops carries from trip to trip.
    pub carried: ByAxes,
    /// The same, with those that merely stay alive in it.
    pub live: ByAxes,
    /// The axes whose ids it reads. A value from private memory or an atomic varies along every
    /// axis, but that is no sign that the grid has them.
    pub axes: Axes,
    /// The axes along which items leave an innermost loop at different times.
    pub divergent_loops: Axes,
    /// The size of those loops.
    pub divergent_size: usize,
    /// The axes along which items leave any loop at different times.
    pub divergent_nests: Axes,
    /// Roughly the instructions that one item's code will take, checks included.
    pub size: usize,
    pub has_loop: bool,
    /// Whether it has private arrays or collectives of floats, which only a CPU can pack.
    pub has_item_state: bool,
    pub has_scan: bool,
    /// Whether it walks rows of global memory that may start anywhere, so that no wide access is aligned.
    pub has_ragged_rows: bool,
    /// Whether it loads short vectors, such as `float4`, from scattered places.
    pub has_short_vectors: bool,
}

impl Profile {
    /// Whether items mostly loop along rows of their own that are at least `bytes` apart. Each row
    /// needs a cache line to stay, so running more items at once makes them push each other out.
    pub fn walks_rows(&self, bytes: u64) -> bool {
        self.has_loop
            && self.row_bytes >= bytes
            && 4.0 * self.strided > self.accesses.in_tile([1; 3])
    }

    /// Whether many of its accesses are at places that follow no rule.
    pub fn often_gathers(&self) -> bool {
        3.0 * (self.scattered - self.strided) > self.accesses.in_tile([1; 3])
    }

    /// Whether much of what its loops load is the same for all the items in a column of the grid.
    pub fn shares_columns(&self) -> bool {
        self.has_loop
            && self.axes & 0b10 != 0
            && 4.0 * self.accesses.0[0b1] > self.accesses.in_tile([1; 3])
    }

    pub fn of(kernel: &Kernel) -> Self {
        let checks = if kernel.facts.small { 0 } else { kernel.body.accesses().len() };
        let size = kernel.body.size(kernel) + CHECK_SIZE * checks;
        let arguments = kernel.regions.iter().filter(|region| region.param.is_some());
        let outputs = kernel.outputs().into_iter().map(|id| kernel.region(id));
        let profile = Self {
            size,
            has_loop: kernel.body.has_loop(),
            argument_bytes: arguments.map(|region| kernel.typical_size(region)).sum(),
            output_bytes: outputs.map(|region| kernel.typical_size(region)).sum(),
            ..Self::default()
        };
        let mut profiler =
            Profiler { kernel, uniformity: Uniformity::of(kernel, Scope::Thread), profile };
        profiler.block(
            &kernel.body,
            Nest { weight: 1.0, carried: ByAxes::default(), live: ByAxes::default() },
        );
        profiler.profile
    }
}

/// What the loops around a statement amount to.
#[derive(Clone, Copy)]
struct Nest {
    weight: f64,
    carried: ByAxes,
    live: ByAxes,
}

struct Profiler<'a> {
    kernel: &'a Kernel,
    uniformity: Uniformity,
    profile: Profile,
}

impl Profiler<'_> {
    fn hold(&self, total: &mut ByAxes, value: Value) {
        total.add(self.uniformity.axes(value), f64::from(self.kernel.ty(value).bits() / 32));
    }

    fn block(&mut self, block: &Block, nest: Nest) {
        let mut last_use: FxHashMap<Value, usize> = FxHashMap::default();
        for (position, stmt) in block.stmts.iter().enumerate().filter(|_| self.profile.has_loop) {
            stmt.for_each_use(self.kernel, &mut |value| _ = last_use.insert(value, position));
        }
        last_use.extend(block.yields.iter().map(|&value| (value, usize::MAX)));
        let mut alive: Vec<Value> = Vec::new();
        for (position, stmt) in block.stmts.iter().enumerate() {
            let mut inner = nest;
            if stmt.blocks().next().is_some() {
                alive.retain(|value| last_use.get(value).is_some_and(|&last| last >= position));
                alive.iter().for_each(|&value| self.hold(&mut inner.live, value));
            }
            match stmt {
                Stmt::Let(value) => {
                    let cost = nest.weight * self.kernel.cost(*value) as f64;
                    self.profile.arithmetic.add(self.uniformity.axes(*value), cost);
                    if self.is_serial(*value) {
                        self.profile.serial += cost;
                    }
                    if let Some((_, [])) = self.kernel.op(*value) {
                        self.profile.axes |= self.uniformity.axes(*value);
                    }
                }
                Stmt::Access(access) if access.intent != Intent::Probe => {
                    self.access(access, nest.weight)
                }
                Stmt::Loop(repeat) => self.repeat(repeat, inner),
                Stmt::If(branch) => {
                    let weight = inner.weight * if branch.cold { COLD_WEIGHT } else { 1.0 };
                    self.block(&branch.then, Nest { weight, ..inner });
                    self.block(&branch.otherwise, inner);
                }
                Stmt::SubGroup(_) => self.profile.has_item_state = true,
                Stmt::Collective(collective) => {
                    self.profile.has_item_state |= self.kernel.ty(collective.result).is_float();
                    self.profile.has_scan |= collective.kind != CollectiveKind::Reduce;
                }
                _ => {}
            }
            // Most integers computed ahead of a loop are indices, which merge into a few.
            let is_index = matches!(stmt, Stmt::Let(value) if self.kernel.ty(*value).is_integer());
            alive.extend(stmt.results().iter().filter(|_| !is_index));
        }
    }

    fn is_serial(&self, value: Value) -> bool {
        use Op::*;
        let is_slow = |(op, _): (Op, &[Value])| {
            matches!(op, Mul | MulHigh | MulHighUnsigned | Div | DivUnsigned | Rem | RemUnsigned)
        };
        self.kernel.ty(value) == Type::I64
            && !self.uniformity.is_uniform(value)
            && self.kernel.op(value).is_some_and(is_slow)
    }

    fn access(&mut self, access: &Access, weight: f64) {
        let is_private = self.kernel.region(access.region).space == Space::Private;
        let is_shareable = !access.is_atomic() && !is_private;
        let axes = access.data.iter().fold(self.uniformity.axes(access.index), |axes, &value| {
            axes | self.uniformity.axes(value)
        });
        let (stride, is_dense) = (self.uniformity.stride(access), self.uniformity.is_dense(access));
        let (profile, elements) = (&mut self.profile, weight * access.count() as f64);
        profile.accesses.add(if is_shareable { axes } else { ALL_AXES }, elements);
        // An atomic is done a lane at a time wherever it points.
        profile.serial += if is_shareable || is_private { 0.0 } else { ATOMIC_COST * elements };
        profile.scattered += if is_dense || !is_shareable && !is_private { 0.0 } else { elements };
        profile.scattered_sites += if is_dense { 0 } else { access.count() };
        if let Some(bytes) = stride.filter(|_| !is_dense) {
            (profile.strided, profile.row_bytes) =
                (profile.strided + elements, profile.row_bytes.max(bytes));
        }
        profile.has_short_vectors |= access.count() > 2 && access.width >= 4 && stride.is_none();
        profile.has_item_state |= is_private;
        if is_dense && stride != Some(0) && self.kernel.region(access.region).space == Space::Global
        {
            let sum = self.kernel.affine(access.index, |_, depth| depth < INDEX_DEPTH);
            let mut starts = sum.terms.iter().filter(|it| self.uniformity.axes(it.0) & 1 == 0);
            profile.has_ragged_rows |=
                starts.any(|&(term, by)| zeros(self.kernel, term) + by.trailing_zeros() < 2);
        }
    }

    fn repeat(&mut self, repeat: &Loop, mut nest: Nest) {
        let exit_axes = self.uniformity.exit_axes(repeat);
        let waiting = if exit_axes == 0 { &[][..] } else { &repeat.results };
        for &value in repeat.params.iter().chain(waiting) {
            self.hold(&mut nest.carried, value);
            self.hold(&mut nest.live, value);
        }
        for (most, here) in
            [(&mut self.profile.carried, nest.carried), (&mut self.profile.live, nest.live)]
        {
            if here.along_x([1; 3]) > most.along_x([1; 3]) {
                *most = here;
            }
        }
        self.profile.divergent_nests |= exit_axes;
        if exit_axes != 0 && !repeat.body.has_loop() {
            self.profile.divergent_loops |= exit_axes;
            self.profile.divergent_size += repeat.body.size(self.kernel);
        }
        nest.weight *= repeat.notes.max_trips.unwrap_or(USUAL_TRIPS).min(USUAL_TRIPS) as f64;
        self.block(&repeat.body, nest);
    }
}

/// How many low bits of a product of launch words and other values are known to be zero.
fn zeros(kernel: &Kernel, value: Value) -> u32 {
    let own = |factor: Value| match kernel.op(factor) {
        Some((Op::Launch(offset), _)) => kernel.facts.bounds(offset).zeros,
        _ => 0,
    };
    kernel.sources(value).map(own).max().unwrap_or(0)
}
