//! The passes in order, in stages that each say what holds after them.
//!
//! ```text
//! import -> TIDY -> RESOLVE -> SPECIALISE -> OPTIMISE -> MAKE_SAFE -> the back end's list -> verify
//!           \-- once for a kernel --/  \-------------- once for each variant --------------------/
//! ```
//!
//! A pass with nothing to do returns its kernel. What differs by target is in the [`Job`], or in the
//! back end's own list, [`Job::lowering`].

use std::collections::BTreeSet;
use std::env;
use std::ops::Range;

use super::safety::verifier::{Dispatch, Host, Verdict, verify_accesses};
use super::speed_notes::speed_notes;
use super::{
    Kernel, Plan, Region, RegionId, Space, Stmt, Type, lower, opt, safety, validate, waiting,
};
use crate::binary::{Facts, Precondition, SpeedNote, Target, Tiling};
use crate::compiler::CompileError;

/// One pass. Each result replaces the last, which frees it: a huge kernel takes 100 MB.
#[derive(Clone, Copy, Debug)]
pub struct NamedPass {
    pub name: &'static str,
    pub run: fn(Kernel, &mut Job<'_>) -> Kernel,
}

/// Defines passes, each named as its constant is.
macro_rules! named_passes {
    ($($name:ident = $run:expr;)*) => {
        $(pub const $name: $crate::compiler::lanes::NamedPass =
            $crate::compiler::lanes::NamedPass { name: stringify!($name), run: $run };)*
        #[cfg(test)]
        pub const ALL_PASSES: &[$crate::compiler::lanes::NamedPass] = &[$($name),*];
    };
}
pub(crate) use named_passes;

/// Every pass that more than one back end may use.
pub mod passes {
    use super::*;

    named_passes! {
        SIMPLIFY_SOURCE = |kernel, _| opt::simplify_source(&kernel);
        ADD_ARENAS = |kernel, _| safety::add_arenas(kernel);
        RESOLVE_POINTERS = |kernel, job| safety::resolve_pointers(kernel, job.escaped);
        NOTE_WRITES = |kernel, _| safety::note_written_buffers(kernel);
        NOTE_WAITS = |kernel, _| Kernel { waits: waiting::may_wait(&kernel), ..kernel };
        EXCUSE_UNUSED_LOADS = |kernel, _| safety::excuse_unused_loads(&kernel);

        APPLY_FACTS = |kernel, job| opt::specialise(kernel, job.facts);
        SIMPLIFY = |kernel, _| opt::simplify(&kernel);
        LOWER_GLOBAL_IDS = |kernel, job| opt::lower_global_ids(&kernel, job.plan.group);
        FIND_UNINITIALISED = find_uninitialised;
        SPLIT_INTERIOR = split_interior;
        VERSION_LOOPS = |kernel, job| opt::version_loops(kernel, job.checking != Checking::Off);
        UNROLL = |kernel, job| opt::unroll_partly(&kernel, job.plan.unrolling);
        SHARE_COUNTERS = |kernel, job| opt::share_counters(kernel, job.target.is_cpu());
        SINK_STORES = |kernel, job| opt::sink_stores(kernel, job.plan.has_vectors());

        INSERT_POLLS = insert_polls;
        CONVERGE_SUB_GROUPS = |kernel, job| safety::converge_sub_groups(kernel, job.target);
        LOWER_SUB_GROUPS = |kernel, job| lower::lower_sub_groups(kernel, job.target);
        CONVERGE = |kernel, job| safety::converge(kernel, job.target);
        INSERT_CHECKS = insert_checks;
        CLEAR_ARRAYS = |kernel, job| safety::clear_arrays(kernel, &job.uninitialised);

        TURN_GROUP = |kernel, job| opt::turn_group(kernel, job.plan.lane_axis);
        ORDER_COLLECTIVES = |kernel, _| lower::order_collectives(kernel);
        SERIALISE = |kernel, job| lower::serialise(&kernel, job.plan.tile(), job.target);
        ELIMINATE_CHECKS = eliminate_checks;
        SPLIT_RECORDS = |kernel, job| opt::split_records(kernel, job.plan.has_vectors());
        CANONICALISE_ADDRESSES = |kernel, _| opt::canonicalise_addresses(&kernel);
        PRIVATISE_ATOMICS = |kernel, job| opt::privatise_atomics(kernel, &job.plan.accumulators, job.target);
        COARSEN = |kernel, job| lower::coarsen(kernel, &job.plan);
        WRITE_BACK = |kernel, job| opt::write_back_masked_lanes(kernel, job.target);
        RECORD_FAULTS = record_faults;
        SCAN_COLLECTIVES = |kernel, job| lower::scan_collectives(kernel, job.target);
        ROTATE_LOOPS = |kernel, job| opt::rotate_loops(&kernel, job.plan.has_vectors());
        COALESCE = |kernel, _| opt::coalesce_accesses(kernel);
        PAD_TRIPLES = |kernel, _| opt::pad_triples(kernel);
        SINK = |kernel, _| opt::sink(kernel);
        LAY_OUT_MEMORY = |kernel, _| lower::lay_out_memory(kernel);
    }
}
use passes::*;

/// After this, variables are in registers, which shows whose addresses a kernel really takes.
const TIDY: &[NamedPass] = &[SIMPLIFY_SOURCE];

/// After this, each access names its region, the signature says what is written, and it is settled
/// which loads are faults if they are out of bounds.
pub(super) const RESOLVE: &[NamedPass] =
    &[ADD_ARENAS, RESOLVE_POINTERS, SIMPLIFY_SOURCE, NOTE_WRITES, NOTE_WAITS, EXCUSE_UNUSED_LOADS];

/// After this, a variant's facts are folded in, and its back end can make a [`Plan`].
pub(super) const SPECIALISE: &[NamedPass] = &[APPLY_FACTS, SIMPLIFY];

/// After this, ids come from groups. The kernel still means just what its source does.
pub(super) const OPTIMISE: &[NamedPass] = &[
    LOWER_GLOBAL_IDS,
    SIMPLIFY,
    FIND_UNINITIALISED,
    SPLIT_INTERIOR,
    VERSION_LOOPS,
    UNROLL,
    SIMPLIFY,
    SHARE_COUNTERS,
    SINK_STORES,
];

/// After this, a launch can be stopped, the whole group reaches each barrier, each of the source's
/// accesses has a check, and no array shows what an earlier launch left.
pub(super) const MAKE_SAFE: &[NamedPass] =
    &[INSERT_POLLS, CONVERGE_SUB_GROUPS, LOWER_SUB_GROUPS, CONVERGE, INSERT_CHECKS, CLEAR_ARRAYS];

/// Which accesses have their bounds checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Checking {
    /// None. The code is not verified.
    Off,
    /// Those that cannot be proved from the variant's facts.
    Unproved,
    /// Those that cannot be proved even by a test that the host makes of each launch.
    #[default]
    UnprovedAtLaunch,
    All,
}

/// What passes are told, and what they leave for later ones.
pub struct Job<'a> {
    pub target: Target,
    pub facts: &'a Facts,
    pub plan: Plan,
    /// The passes that bring a safe kernel to the form that the back end takes.
    pub lowering: &'static [NamedPass],
    pub tiling: Tiling,
    pub checking: Checking,
    /// Whether code that the verifier rejects is an error. `CRULLER_STRICT` sets it, as tests do.
    pub is_strict: bool,
    /// See [`Dispatch::is_final`].
    pub is_final: bool,
    /// The program's tables and variables whose addresses may be found in memory.
    escaped: &'a [Region],
    uninitialised: BTreeSet<RegionId>,
    /// The kernel when it had all its checks, and still had the shape of its source.
    fully_checked: Option<Kernel>,
    notes: Vec<SpeedNote>,
    slice_items: u64,
    host: Host,
}

/// A kernel that has been through [`MAKE_SAFE`].
struct Safe(Kernel);

/// What a back end is given.
#[derive(Debug)]
pub struct Verified {
    pub kernel: Kernel,
    pub precondition: Precondition,
    /// The bytes of a CPU's workspace that must be zero as a launch starts.
    pub zeroed: Vec<Range<u64>>,
    pub notes: Vec<SpeedNote>,
    /// The most work-items that may be started between two looks at the status.
    pub slice_items: u64,
    /// What one work-item's arrays take, before they are copied for lanes and tiles.
    pub private_bytes: u32,
}

impl<'a> Job<'a> {
    pub fn new(target: Target, facts: &'a Facts) -> Self {
        Self {
            target,
            facts,
            lowering: &[],
            plan: Plan::plain(opt::Unrolling { size: 0, trips: 1, divergent: false }),
            tiling: Tiling { group: None, items_per_thread: [1; 3], regrid: None },
            checking: Checking::default(),
            is_strict: env::var_os("CRULLER_STRICT").is_some(),
            is_final: false,
            escaped: &[],
            uninitialised: BTreeSet::new(),
            fully_checked: None,
            notes: Vec::new(),
            slice_items: 0,
            host: Host::default(),
        }
    }

    /// `CRULLER_PRINT_PASSES` shows the result of each pass, which debug builds also validate.
    pub fn run(&mut self, passes: &[NamedPass], kernel: Kernel) -> Kernel {
        passes.iter().fold(kernel, |kernel, pass| {
            let kernel = (pass.run)(kernel, self);
            if env::var_os("CRULLER_PRINT_PASSES").is_some() {
                eprintln!("# after {}\n{kernel}", pass.name.to_lowercase());
            }
            if let Some(Err(complaint)) = cfg!(debug_assertions).then(|| validate(&kernel)) {
                panic!("after {}: {complaint}", pass.name.to_lowercase());
            }
            kernel
        })
    }

    /// Puts an imported kernel through [`TIDY`].
    pub fn tidy(mut self, kernel: Kernel) -> Kernel {
        self.run(TIDY, kernel)
    }

    /// Puts a tidy kernel through [`RESOLVE`].
    pub fn resolve(
        mut self,
        kernel: Kernel,
        escaped: &'a [Region],
    ) -> Result<Kernel, CompileError> {
        self.escaped = escaped;
        let (kernel, target) = (self.run(RESOLVE, kernel), self.target);
        let mut has_double = |stmt: &Stmt| {
            let operands = stmt.operands(&kernel);
            stmt.results().iter().chain(&operands).any(|&value| kernel.ty(value) == Type::F64)
        };
        if !target.has_double() && kernel.body.any(&mut has_double) {
            let reason = format!("it needs `double`, which {target} does not have");
            return Err(kernel.unsupported(reason));
        }
        Ok(kernel)
    }

    /// Puts a resolved kernel through [`SPECIALISE`].
    pub fn specialise(&mut self, kernel: &Kernel) -> Kernel {
        self.run(SPECIALISE, kernel.clone())
    }

    /// Takes a specialised kernel through the rest, by the job's plan. Code that the verifier rejects
    /// is built again without a precondition, and then with every access checked.
    pub fn compile(&mut self, kernel: &Kernel) -> Result<Verified, CompileError> {
        let private_bytes = check_memory(kernel, self.target)?;
        let optimised = self.run(OPTIMISE, kernel.clone());
        let safe = Safe(self.run(MAKE_SAFE, optimised));
        let asked_host = self.checking == Checking::UnprovedAtLaunch;
        self.checking = match self.lower(safe, private_bytes) {
            Ok(it) if kernel.example.is_empty() || it.precondition.holds(&kernel.example) => {
                return Ok(it);
            }
            // The verifier asks more of a launch than the removal of checks did, or cannot follow it.
            Ok(_) => Checking::Unproved,
            Err(complaint) if asked_host => {
                tracing::debug!(
                    "`{}` keeps checks that the host could replace: {complaint}",
                    kernel.signature.name
                );
                Checking::Unproved
            }
            Err(complaint) => {
                let (name, reason) =
                    (&kernel.signature.name, format!("it is not safe: {complaint}"));
                if self.checking == Checking::All || self.is_strict {
                    return Err(CompileError::Internal { kernel: name.clone(), reason });
                }
                tracing::warn!("building `{name}` again with every access checked, as {reason}");
                Checking::All
            }
        };
        self.compile(kernel)
    }

    fn lower(&mut self, Safe(kernel): Safe, private_bytes: u32) -> Result<Verified, String> {
        let kernel = self.run(self.lowering, kernel);
        let Verdict { precondition, zeroed } = match self.checking {
            Checking::Off => Verdict::default(),
            _ => self.verify(&kernel)?,
        };
        let (notes, slice_items) = (std::mem::take(&mut self.notes), self.slice_items);
        Ok(Verified { kernel, precondition, zeroed, notes, slice_items, private_bytes })
    }

    pub fn verify(&mut self, kernel: &Kernel) -> Result<Verdict, String> {
        // A GPU's threads are what its device is told to start, whatever the passes believe.
        let Tiling { group, items_per_thread, .. } = self.tiling;
        let group = group.or(self.facts.triple(crate::binary::block::GROUP_SIZE));
        let threads = group.map(|it| [0, 1, 2].map(|axis| it[axis] / items_per_thread[axis]));
        let threads = if self.target.is_cpu() { kernel.group } else { threads };
        let host = std::mem::take(&mut self.host);
        verify_accesses(kernel, &self.dispatch(threads), host)
    }

    fn dispatch(&self, threads: Option<[u32; 3]>) -> Dispatch<'a> {
        let Self { target, facts, tiling, is_final, .. } = *self;
        let may_ask_host = self.checking == Checking::UnprovedAtLaunch;
        Dispatch { target, facts, tiling, threads, may_ask_host, is_final }
    }
}

fn find_uninitialised(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    // A CPU's device clears local memory itself.
    job.uninitialised = safety::arrays_to_clear(&kernel, !job.target.is_cpu());
    kernel
}

fn split_interior(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    // A launch may be waiting for code that knows nothing, or not even its group, and few will run that.
    let is_stopgap = *job.facts == Facts::default() || kernel.group.is_none();
    if is_stopgap { kernel } else { opt::split_interior(kernel, job.plan.is_coarsened()) }
}

fn insert_polls(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    let polled;
    (polled, job.slice_items) = safety::insert_polls(&kernel, job.target, job.plan.tile());
    polled
}

fn insert_checks(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    let kernel = safety::insert_checks(&kernel, job.checking != Checking::Off);
    job.fully_checked.insert(kernel).clone()
}

fn eliminate_checks(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    let mut proved = safety::Proved::default();
    if matches!(job.checking, Checking::Unproved | Checking::UnprovedAtLaunch) {
        (proved, job.host) =
            safety::prove_checks(&kernel, &job.dispatch(kernel.group), &job.uninitialised);
    }
    let kernel = safety::eliminate_checks(kernel, &proved, job.target.is_cpu());
    if let Some(fully_checked) = job.fully_checked.take() {
        job.notes = speed_notes(&fully_checked, &kernel, job.target);
    }
    lower::number_sites(kernel)
}

fn record_faults(kernel: Kernel, job: &mut Job<'_>) -> Kernel {
    let leaves = safety::may_leave(&kernel, job.target);
    lower::record_faults(kernel, leaves)
}

/// Returns the bytes of its private arrays.
fn check_memory(kernel: &Kernel, target: Target) -> Result<u32, CompileError> {
    let laid_out = lower::lay_out_memory(kernel.clone());
    for (space, name, limit) in [
        (Space::Local, "local", target.max_local_bytes()),
        (Space::Private, "private", Target::MAX_PRIVATE_BYTES),
    ] {
        let bytes = laid_out.space_bytes(space);
        if bytes > limit.into() {
            return Err(kernel.unsupported(format!(
                "its {name} arrays take {bytes} bytes, and {target} has {limit}"
            )));
        }
    }
    Ok(laid_out.space_bytes(Space::Private) as u32)
}

impl Kernel {
    pub fn unsupported(&self, reason: String) -> CompileError {
        CompileError::Unsupported { kernel: self.signature.name.clone(), reason }
    }
}
