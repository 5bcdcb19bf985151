//! Runs the cases in `tests/lanes`, which has a file for each pass. `docs/passes.md` has the format.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::backend::genx;
use super::lanes::opt::{Unrolling, accumulators};
use super::lanes::parse::parse;
use super::lanes::{Checking, Job, Kernel, NamedPass, Stmt, Unchanged, passes, rewrite, validate};
use crate::binary::{Choice, Facts, Target};

const CASE: &str = "## ";
const OPTIONS: &str = "# with ";
const EXPECTED: &str = "# gives\n";

fn all_passes() -> impl Iterator<Item = NamedPass> {
    passes::ALL_PASSES.iter().chain(genx::ALL_PASSES).copied()
}

fn pass(name: &str) -> NamedPass {
    all_passes().find(|pass| pass.name.eq_ignore_ascii_case(name)).expect(name)
}

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/lanes/{}.lanes", name.to_lowercase()))
}

/// The kernel's text, with its values numbered in order.
fn text(kernel: &Kernel) -> String {
    let (printed, mut numbers) = (kernel.to_string(), HashMap::new());
    let mut parts = printed.split('%');
    let head = parts.next().unwrap().to_owned();
    parts.fold(head, |text, part| {
        let (old, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap());
        let next = numbers.len();
        format!("{text}%{}{rest}", numbers.entry(old).or_insert(next))
    })
}

/// Calls `run` with a case's kernel, its job and its options.
fn with_job<T>(case: &str, run: impl FnOnce(Kernel, Job<'_>, &HashMap<&str, &str>) -> T) -> T {
    let words =
        case.lines().filter_map(|line| line.strip_prefix(OPTIONS)).flat_map(str::split_whitespace);
    let options: HashMap<_, _> =
        words.map(|word| word.split_once('=').unwrap_or((word, ""))).collect();
    let mut kernel = parse(case).and_then(|it| validate(&it).map(|()| it)).expect(case);
    let triple = |name| {
        let sides: Vec<u32> = options.get(name)?.split('x').map(|it| it.parse().unwrap()).collect();
        Some([0, 1, 2].map(|axis| *sides.get(axis).unwrap_or(&1)))
    };
    let name = options.get("target").unwrap_or(&"x86-64-v3");
    let target = Target::ALL.into_iter().find(|it| it.name() == *name).unwrap();
    let facts = kernel.facts.clone();
    if options.contains_key("unapplied") {
        kernel.facts = Facts::default();
    }
    let mut job = Job::new(target, &facts);
    job.plan.lanes = triple("lanes").map(|it| it[0]);
    job.plan.lane_axis = triple("lane-axis").map_or(0, |it| it[0] as usize);
    job.plan.parts = triple("parts").unwrap_or([1; 3]);
    (job.plan.group, job.tiling.group) = (triple("group"), triple("group"));
    job.plan.unrolling = Unrolling { size: 100, trips: 2, divergent: false };
    job.plan.accumulators = accumulators(&kernel, 1 << 10);
    job.plan.choices.push(Choice::Adjacent(true));
    job.checking = match options.get("checking").copied() {
        Some("off") => Checking::Off,
        Some("at-launch") => Checking::UnprovedAtLaunch,
        _ => Checking::Unproved,
    };
    run(kernel, job, &options)
}

/// Checks each case of a file against what `outcome` gives for its title and its input.
fn check_file(name: &str, mut outcome: impl FnMut(&str, &str) -> Option<String>) {
    let old = fs::read_to_string(file(name)).unwrap_or_else(|_| panic!("{name} has no file"));
    let mut cases = old.split(CASE);
    let mut new = cases.next().unwrap().to_owned();
    for case in cases {
        let input = case.split(EXPECTED).next().unwrap().trim_end();
        let (title, body) = input.split_once('\n').unwrap();
        let expected = outcome(title, body).map(|it| format!("{EXPECTED}{it}")).unwrap_or_default();
        new += &format!("{CASE}{input}\n{expected}\n");
    }
    new.pop();
    if env::var_os("CRULLER_BLESS").is_some() {
        fs::write(file(name), &new).unwrap();
    } else {
        assert!(new == old, "{name} gives this, which CRULLER_BLESS=1 would save:\n{new}");
    }
}

#[test]
fn each_pass_fires_where_it_should_and_nowhere_else() {
    let mut wrong = Vec::new();
    for own in all_passes() {
        let mut seen = [false; 2];
        check_file(own.name, |title, case| {
            with_job(case, |kernel, mut job, options| {
                let list =
                    |name| options.get(name).into_iter().flat_map(|it| it.split(',')).map(pass);
                let (before, after): (Vec<_>, Vec<_>) =
                    (list("before").collect(), list("then").collect());
                let mut run =
                    |list: &[NamedPass]| job.run(&[&before, list, &after].concat(), kernel.clone());
                let (without, with) = (run(&[]), run(&[own]));
                // Any pass may do what the builder does.
                let fires = ![text(&without), text(&rewrite(&without, &mut Unchanged))]
                    .contains(&text(&with));
                if fires != title.starts_with("fires") {
                    wrong.push(format!("{}: {title}\n{}", own.name, text(&with)));
                }
                seen[usize::from(fires)] = true;
                fires.then(|| text(&with))
            })
        });
        wrong
            .extend((seen != [true; 2]).then(|| format!("{} needs a case of each kind", own.name)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_verifier_accepts_just_the_safe_cases() {
    let mut wrong = Vec::new();
    check_file("verifier", |title, case| {
        let verdict = with_job(case, |kernel, mut job, _| job.verify(&kernel));
        wrong.extend((verdict.is_ok() != title.starts_with("accepts")).then(|| title.to_owned()));
        Some(match verdict {
            Ok(verdict) if verdict.precondition.is_empty() => return None,
            Ok(verdict) => {
                format!("{} conditions at launch\n", verdict.precondition.conditions.len())
            }
            Err(complaint) => format!("{}\n", complaint.rsplit(" may be ").next().unwrap()),
        })
    });
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn rejected_code_is_built_again_with_every_check() {
    /// Moves each access that has no check one element on.
    const STRAY: NamedPass = NamedPass {
        name: "stray",
        run: |mut kernel, _| {
            for stmt in &mut kernel.body.stmts {
                if let Stmt::Access(access) = stmt {
                    access.displacement += if access.tokens.is_empty() { 4 } else { 0 };
                }
            }
            kernel
        },
    };
    let case = "kernel k word 104=32 word 108=0 region @3 global offset 0 align 4 slot 96 size 32 writable {
        %n:i32 = launch.200 () %i:i32 = and (%n, 7:i32) store @3 [%i * 4 + 0] (7:i32) width 4 align 4 }";
    let compile = |is_strict: bool| {
        with_job(case, |kernel, mut job, _| {
            job.is_strict = is_strict;
            job.lowering = &[passes::ELIMINATE_CHECKS, STRAY, passes::LAY_OUT_MEMORY];
            job.compile(&kernel).map(|verified| verified.kernel.to_string())
        })
    };
    assert!(compile(true).unwrap_err().to_string().contains("may be out of bounds"));
    assert!(compile(false).unwrap().contains("* 4 + 0] (7:i32) width 4 align 4 after"));
}
