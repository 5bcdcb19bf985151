//! The policy, on made-up programs with made-up times.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::observe::Seen;
use super::roster::{Order, Policy, Roster, Timing};
use super::variant::Made;
use super::words::{Hint, Words};
use crate::binary::block::{ENQUEUED_SIZE, GLOBAL_SIZE, HEADER_BYTES};
use crate::binary::precondition::{Node, Term};
use crate::binary::{
    BundleContents, Choice, CompiledKernel, Facts, Precondition, Slowdown, Target,
};
use crate::device::Executable;

const A: u32 = HEADER_BYTES;
const B: u32 = A + 4;
const COST: Duration = Duration::from_millis(40);
const MILLISECOND: Duration = Duration::from_millis(1);

/// A description of code with these facts.
fn described(facts: &Facts, choices: &[Choice]) -> CompiledKernel {
    static MODEL: LazyLock<CompiledKernel> = LazyLock::new(|| {
        let bundle =
            BundleContents::read(include_bytes!("../../../tests/bundles/version-2.bundle"));
        bundle.unwrap().kernels_for(Target::X86V4).unwrap().unwrap().swap_remove(0).generic
    });
    let (code, untried) = (format!("{facts:?} {choices:?}").into(), vec![Choice::Unroll(2)]);
    let signature = Seen::sample_signature();
    CompiledKernel { facts: facts.clone(), code, untried, signature, ..MODEL.clone() }
}

fn base() -> Facts {
    Facts { distinct: true, aligned: true, small: true, ..Facts::default() }
}

/// A kernel whose compiler answers at once.
struct Program {
    roster: Roster,
    compiles: usize,
    /// How long some code takes for a launch.
    time: fn(&CompiledKernel) -> Duration,
}

impl Program {
    fn new(policy: Policy, observes_groups: bool) -> Self {
        Self::with(policy, observes_groups, [described(&base(), &[])])
    }

    fn with(
        policy: Policy,
        observes: bool,
        fixed: impl IntoIterator<Item = CompiledKernel>,
    ) -> Self {
        // So many that no launch is cut into bands.
        let compute_units = 1 << 20;
        let mut roster =
            Roster::new(Words::new(&Seen::sample_signature(), observes), policy, compute_units);
        for code in fixed.into_iter().chain([described(&Facts::default(), &[])]) {
            roster.add_fixed(Executable::unloaded(code).into());
        }
        Self { roster, compiles: 0, time: |_| MILLISECOND }
    }

    fn run(&mut self, launch: &Seen) -> Arc<Executable> {
        let (code, timing) = self.roster.select(launch.get(), true).unwrap();
        let time = (self.time)(&code.compiled);
        match timing {
            Timing::None => {}
            Timing::Sample(sample) => self.roster.sampled(sample, time),
            Timing::Whole(id, form) => {
                self.roster.timed(id, [0, 1].map(|it| (it == form).then_some(time)))
            }
            Timing::Shared(..) => unreachable!("the device is too large"),
        }
        self.compile();
        code
    }

    fn compile(&mut self) {
        while let Some(order) = self.roster.orders.pop() {
            if let Order::Compile { id, facts, choices, eager, .. } = order {
                let executable = Executable::unloaded(described(&facts, &choices)).into();
                self.roster.compiled(id, Some(Made { executable, choices, cost: COST }), eager);
                self.compiles += 1;
            }
        }
    }

    /// The facts of the code that ran the last of these launches.
    fn run_all(&mut self, launches: impl IntoIterator<Item = Seen>) -> Facts {
        launches.into_iter().fold(Facts::default(), |_, it| self.run(&it).compiled.facts.clone())
    }

    fn repeat(&mut self, launch: &Seen, count: usize) -> Facts {
        self.run_all(std::iter::repeat_n(launch.clone(), count))
    }

    /// Whether `launch` runs an exact variant.
    fn is_exact(&mut self, launch: &Seen) -> bool {
        self.run(launch).compiled.facts == self.roster.words.exact(launch.get())
    }
}

fn of_size(items: u32) -> Seen {
    Seen::sample(items, 1, [items as i32, 64, 0])
}

#[test]
fn a_shape_earns_its_variant_by_time_and_is_then_not_timed() {
    let (mut program, launch) = (Program::new(Policy::Untuned, false), of_size(1000));
    assert_eq!((program.repeat(&launch, 30), program.compiles), (base(), 0));
    program.repeat(&launch, 20);
    assert!(program.is_exact(&launch) && program.compiles == 1);
    let mut select = |_| program.roster.select(launch.get(), true).unwrap().1;
    assert!((0..1000).all(|number| matches!(select(number), Timing::None)));
}

#[test]
fn few_brief_launches_are_timed() {
    let mut program = Program::new(Policy::Untuned, false);
    let timed = (0..100_000).filter(|number| {
        let (_, timing) = program.roster.select(of_size(300 + number % 3000).get(), true).unwrap();
        let Timing::Sample(sample) = timing else { return false };
        program.roster.sampled(sample, Duration::from_micros(1));
        true
    });
    assert!((200..500).contains(&timed.count()));
}

#[test]
fn a_hot_shape_reaches_full_speed_after_a_thousand_others() {
    for repeats in [1, 10, 100, 1000] {
        let mut program = Program::new(Policy::Untuned, false);
        (0..1000).for_each(|number| _ = program.repeat(&of_size(300 + number), repeats));
        assert!(program.roster.ready_count() <= 16);
        assert!(program.compiles <= 24 + repeats * 1000 / 240, "{} compiles", program.compiles);
        program.repeat(&of_size(77), 500);
        assert!(program.is_exact(&of_size(77)));
    }
}

#[test]
fn a_growing_position_stays_in_a_class_while_the_other_arguments_are_baked_in() {
    let mut program = Program::new(Policy::Untuned, false);
    let layers =
        |position| (0..12).map(move |layer| Seen::sample(512, 1, [position, 96, layer * 4096]));
    let facts = program.run_all((1..4000).flat_map(layers));
    assert_eq!(
        [facts.word(GLOBAL_SIZE), facts.word(B), facts.word(A)],
        [Some(512), Some(96), None]
    );
    assert!(program.compiles <= 40, "{} compiles in 48 seconds", program.compiles);
}

#[test]
fn each_of_a_few_shapes_that_recur_earns_a_variant() {
    let mut program = Program::new(Policy::Untuned, false);
    let levels = [4096, 2048, 1024, 512, 256].map(of_size);
    program.run_all(levels.iter().cycle().take(2000).cloned());
    assert!(levels.iter().all(|level| program.is_exact(level)));
    assert!(program.compiles <= 10, "{} compiles", program.compiles);
}

#[test]
fn a_new_group_size_asks_for_a_class_at_once_but_not_for_ever() {
    let mut program = Program { time: |_| Duration::ZERO, ..Program::new(Policy::Untuned, true) };
    let group_of = |facts: Facts| facts.word(ENQUEUED_SIZE);
    assert_eq!(group_of(program.run_all([Seen::sample(1024, 64, [0; 3])])), None);
    assert_eq!(group_of(program.run_all([Seen::sample(2048, 64, [0; 3])])), Some(64));
    // Launches outside that class widen it.
    let sizes = || (1..200).map(|groups| Seen::sample(64 * groups, 64, [groups as i32, 0, 0]));
    program.run_all(sizes());
    assert!(sizes().all(|launch| group_of(program.run_all([launch])) == Some(64)));
    program.run_all((0..100_000).map(|number| Seen::sample(1 << 16, 1 + number % 256, [0; 3])));
    assert!(program.compiles <= 20, "{} compiles", program.compiles);
}

#[test]
fn launches_that_keep_missing_the_base_variant_get_a_class() {
    let mut program = Program::new(Policy::Untuned, false);
    let aliased = |items| of_size(items).with_flags([false, true, true]);
    assert_eq!((program.run_all([aliased(301)]), program.compiles), (Facts::default(), 0));
    let facts = program.run_all([303, 305].map(aliased));
    assert!(facts.aligned && !facts.distinct && facts.bounds(GLOBAL_SIZE).lo == 256);
    assert_eq!(program.run_all([of_size(307)]), base(), "that is still better for the others");
}

#[test]
fn a_launch_goes_on_to_the_next_variant_if_it_fails_a_precondition() {
    let at_most = |most: i64, facts| {
        let precondition =
            Precondition { nodes: vec![Node::Int(A)], conditions: vec![Term(1, -most)] };
        CompiledKernel { precondition, ..described(&facts, &[]) }
    };
    let small = Facts { small: true, ..Facts::default() };
    let fixed = [at_most(10, base()), at_most(20, small.clone())];
    let mut program = Program::with(Policy::Bundled, false, fixed);
    for _ in 0..2 {
        let ran = [10, 11, 21].map(|items| program.run_all([of_size(items)]));
        assert_eq!(ran, [base(), small.clone(), Facts::default()]);
    }
    assert_eq!(program.roster.notes(&Seen::sample_signature())[0].cause, Slowdown::Precondition);
}

#[test]
fn a_bundle_says_which_group_size_it_lacks() {
    let class =
        Words::new(&Seen::sample_signature(), true).class(Seen::sample(1024, 64, [0; 3]).get());
    let fixed = [class, base()].map(|facts| described(&facts, &[]));
    let mut program = Program::with(Policy::Bundled, true, fixed);
    program.run_all(
        [(2048, 64), (960, 48), (1000, 64)]
            .map(|(items, group)| Seen::sample(items, group, [0; 3])),
    );
    let notes = program.roster.notes(&Seen::sample_signature());
    let notes: Vec<_> =
        notes.iter().filter(|it| it.line == 0).map(|it| (it.cause, &*it.name)).collect();
    assert_eq!(notes, [(Slowdown::GroupSize, "48x1x1"), (Slowdown::RaggedGrid, "64x1x1")]);
}

#[test]
fn hints_are_obeyed() {
    let mut program = Program::new(Policy::Untuned, false);
    program.roster.hint(A..B, Hint::Never);
    program.roster.hint(B..B + 4, Hint::Always);
    for value in [5, 6] {
        let launch = Seen::sample(100, 1, [7, value, 0]);
        assert_eq!(program.repeat(&launch, 2).word(B), Some(value as u32));
        let facts = program.repeat(&launch, 100);
        assert_eq!([facts.word(GLOBAL_SIZE), facts.word(A)], [Some(100), None]);
    }
}

#[test]
fn many_values_of_a_pinned_argument_do_not_keep_the_compiler_busy() {
    let mut program = Program { time: |_| Duration::ZERO, ..Program::new(Policy::Untuned, false) };
    program.roster.hint(A..B, Hint::Always);
    program.run_all((0..10_000).map(|number| Seen::sample(100, 1, [number % 20, 0, 0])));
    assert!(program.compiles <= 24, "{} compiles", program.compiles);
}

#[test]
fn a_benchmark_reaches_the_tuned_exact_variant_at_once() {
    let time =
        |code: &CompiledKernel| MILLISECOND / if code.code.ends_with(b"(2)]") { 2 } else { 1 };
    let mut program = Program { time, ..Program::new(Policy::Background, true) };
    let launch = of_size(1000);
    let goes_on = |_: &u32| {
        program.run(&launch);
        program.roster.optimise();
        program.compile();
        program.roster.is_tuning()
    };
    assert!((4..10).contains(&(0..100).take_while(goes_on).count()));
    assert!(program.is_exact(&launch) && time(&program.run(&launch).compiled) < MILLISECOND);

    let exact = program.roster.words.exact(launch.get());
    let profiled = program.roster.blueprints().into_iter().find(|it| it.facts == exact);
    assert_eq!(profiled.unwrap().choices, [Choice::Unroll(2)]);

    // What was learnt at one size serves the next.
    program.run(&of_size(1200));
    program.roster.optimise();
    program.compile();
    assert!(time(&program.run(&of_size(1200)).compiled) < MILLISECOND);
}

#[test]
fn a_variant_that_is_slower_than_the_base_does_not_stay_in_use() {
    let time = |code: &CompiledKernel| MILLISECOND * if code.facts == base() { 1 } else { 2 };
    let mut program = Program { time, ..Program::new(Policy::Background, false) };
    assert_eq!(program.repeat(&of_size(1000), 1000), base());
    assert_eq!((program.compiles, program.roster.is_tuning()), (2, false));
}
