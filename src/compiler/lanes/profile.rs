//! An estimate of where a kernel's time goes, from which back ends choose a tile.

use super::{
    ALL_AXES, AccessKind, Axes, Block, Kernel, Scope, Space, Step, Stmt, Type, Value, Variance,
};

/// What a loop is taken to run for, if nothing smaller is proved.
const USUAL_TRIPS: u64 = 32;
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
    /// The 32-bit words that the hungriest nest of loops carries from trip to trip.
    pub carried: ByAxes,
    /// The axes along which anything varies.
    pub axes: Axes,
    /// The axes along which items leave some loop at different times.
    pub divergent_loops: Axes,
    pub size: usize,
    pub has_loop: bool,
    /// Whether it has private arrays or collectives, which only a CPU can pack.
    pub has_item_state: bool,
}

impl Profile {
    pub fn of(kernel: &Kernel) -> Self {
        let mut profile = Self {
            size: kernel.body.size(kernel),
            has_loop: kernel.body.has_loop(),
            ..Self::default()
        };
        profile.block(
            kernel,
            &Variance::of(kernel, Scope::Thread),
            &kernel.body,
            1.0,
            ByAxes::default(),
        );
        profile
    }

    fn block(
        &mut self,
        kernel: &Kernel,
        variance: &Variance,
        block: &Block,
        weight: f64,
        carried: ByAxes,
    ) {
        let axes_of =
            |values: &[Value]| values.iter().fold(0, |axes, &value| axes | variance.axes(value));
        for stmt in &block.stmts {
            let axes = axes_of(&stmt.operands(kernel));
            match stmt {
                Stmt::Let(value) => {
                    let cost = kernel.op(*value).map_or(0, |(op, _)| op.cost(kernel.ty(*value)));
                    self.arithmetic.add(variance.axes(*value), weight * cost as f64);
                    self.axes |= variance.axes(*value);
                }
                Stmt::Access(access) => {
                    let is_plain = matches!(access.kind, AccessKind::Load | AccessKind::Store);
                    let is_private = kernel.region(access.region).space == Space::Private;
                    let elements = weight * access.count() as f64;
                    self.accesses
                        .add(if is_plain && !is_private { axes } else { ALL_AXES }, elements);
                    let is_dense = match variance.step(access.index, 0) {
                        Step::Exact(step) | Step::Likely(step) => {
                            step.unsigned_abs().saturating_mul(access.scale.into())
                                <= u64::from(4 * access.width)
                        }
                        Step::Unknown => false,
                    };
                    self.scattered += if is_dense { 0.0 } else { elements };
                    self.has_item_state |= is_private;
                }
                Stmt::Loop(repeat) => {
                    let (mut carried, exit_axes) = (carried, variance.exit_axes(repeat));
                    let waiting = if exit_axes == 0 { &[][..] } else { &repeat.results };
                    for &value in repeat.params.iter().chain(waiting) {
                        carried.add(
                            variance.axes(value),
                            if matches!(kernel.ty(value), Type::I64 | Type::F64) {
                                2.0
                            } else {
                                1.0
                            },
                        );
                    }
                    if carried.along_x([1; 3]) > self.carried.along_x([1; 3]) {
                        self.carried = carried;
                    }
                    self.divergent_loops |= exit_axes;
                    let trips = repeat.notes.max_trips.unwrap_or(USUAL_TRIPS).min(USUAL_TRIPS);
                    self.block(kernel, variance, &repeat.body, weight * trips as f64, carried);
                }
                Stmt::If(_) => stmt
                    .blocks()
                    .for_each(|side| self.block(kernel, variance, side, weight, carried)),
                Stmt::Collective(_) => self.has_item_state = true,
                _ => {}
            }
        }
    }
}
