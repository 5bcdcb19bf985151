//! Random kernels of nested ifs and loops, whose conditions and values are the same for the launch,
//! for the group, or for no two items.

use cruller::{Context, Grid, Source};

use crate::support::{Launch, compare, random_bytes, random_words};

const KERNELS: u64 = 12;
/// Variables that start the same for the launch, the same for a group, and different for each item.
const VARIABLES: [&str; 8] = ["l0", "l1", "g0", "g1", "v0", "v1", "v2", "wide"];

struct Writer<R> {
    random: R,
    loops: u32,
}

impl<R: Iterator<Item = u64>> Writer<R> {
    fn below(&mut self, count: usize) -> usize {
        self.random.next().unwrap() as usize % count
    }

    /// One of the first `reach` variables.
    fn variable(&mut self, reach: usize) -> &'static str {
        VARIABLES[self.below(reach)]
    }

    fn expression(&mut self, reach: usize) -> String {
        let (a, b, number) = (self.variable(reach), self.variable(reach), self.below(1000));
        match self.below(7) {
            0 => format!("{a} * {b} + {number}"),
            1 => format!("{a} ^ {b} >> 3"),
            2 => format!("in[{a} % 61] + in[{b} % 61 + 1]"),
            3 => format!("{} ? {a} : {number}", self.condition(reach)),
            4 => b.into(),
            5 => number.to_string(),
            _ => format!("{a} * 5 - {b}"),
        }
    }

    fn condition(&mut self, reach: usize) -> String {
        let (a, b) = (self.variable(reach), self.variable(reach));
        match self.below(5) {
            0 => format!("({} && {})", self.condition(reach), self.condition(reach)),
            1 => format!("!({a} % 4 == 1 || (float){b} < (float){a})"),
            3 => format!("({a} & 2 && in[{b} % 61] & 4 || in[{a} % 59] & 8)"),
            2 => format!("({a} & 255) < ({b} & 255)"),
            _ => format!("({a} >> 2 & 1)"),
        }
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> String {
        (0..=self.below(4)).map(|_| self.statement(depth, in_loop)).collect()
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> String {
        let reach = [2, 4, VARIABLES.len()][self.below(3)];
        match self.below(9) {
            0 | 1 if depth > 0 => {
                let sides = [(); 2].map(|()| self.block(depth - 1, in_loop));
                format!(
                    "if ({}) {{\n{}}} else {{\n{}}}\n",
                    self.condition(reach),
                    sides[0],
                    sides[1]
                )
            }
            2 | 3 if depth > 0 => {
                self.loops += 1;
                let (counter, bound) = (format!("k{}", self.loops), self.variable(reach));
                let body = self.block(depth - 1, true);
                format!(
                    "for (uint {counter} = {bound} % 4; {counter} < 4; {counter}++) {{\nv0 += {counter};\n{body}}}\n"
                )
            }
            4 if in_loop => format!(
                "if ({}) {};\n",
                self.condition(reach),
                ["break", "continue"][self.below(2)]
            ),
            5 => format!("out[{}] += {};\n", 8 + self.below(2), self.expression(reach)),
            _ => format!(
                "{} = {};\n",
                VARIABLES[reach - 1 - self.below(reach.min(4))],
                self.expression(reach)
            ),
        }
    }
}

fn kernel(seed: u64) -> String {
    let mut writer = Writer { random: random_words(seed), loops: 0 };
    let body: String = (0..8).map(|_| writer.statement(3, false)).collect();
    let results: String =
        VARIABLES.iter().enumerate().map(|(at, name)| format!("out[{at}] = {name};")).collect();
    format!(
        "kernel void random_{seed}(global const uint *in, global ulong *out) {{
            size_t group = get_group_id(0), item = get_global_id(0);
            uint l0 = in[0], l1 = in[1], g0 = in[2 + group], g1 = in[9 + group], v0 = in[item], v1 = item, v2 = 0;
            ulong wide = (ulong)v0 * g0;
            out += 10 * item;
            {body}{results}
        }}\n"
    )
}

/// `GENX_SEEDS=N` runs that many more batches.
#[test]
fn random_control_flow() {
    let batches = std::env::var("GENX_SEEDS").map_or(1, |count| 1 + count.parse::<u64>().unwrap());
    for batch in 0..batches {
        let seeds = batch * KERNELS..(batch + 1) * KERNELS;
        let launch = |seed| {
            let group = [32, 20][seed as usize % 2];
            Launch::new(
                &format!("random_{seed}"),
                Grid::new(3 * group).group(group),
                &[&random_bytes(seed, 4 * 96), &[0; 80 * 96]],
            )
        };
        compare(
            &seeds.clone().map(kernel).collect::<String>(),
            &seeds.map(launch).collect::<Vec<_>>(),
        );
    }
}

/// Such loops are proved to end and to stay in bounds, which must not hide a real overrun.
#[test]
fn doubling_and_halving_counters_are_checked_exactly() {
    let context = Context::open("sim-gen9").unwrap();
    for (header, last) in [
        ("int k = 1 + (in[0] & 1); k <= 64; k *= 2", 64),
        ("uint k = 3 - (in[0] & 1); k < 97; k <<= 1", 96),
        ("int k = 77 - (in[0] & 1); k > 0; k /= 2", 77),
        ("uint k = 50 - (in[0] & 1); k; k >>= 2", 50),
    ] {
        let text = format!(
            "kernel void walk(global const uint *in, global uint *out) {{ for ({header}) out[k] = 1; }}"
        );
        let program = context.build(Source::new(text).debug("specialised")).wait().unwrap();
        let run = |words: usize| {
            Launch::new("walk", Grid::new(1), &[&[0; 4], &vec![0; 4 * words]])
                .run(&context, &program)
        };
        assert_eq!(run(last + 1).unwrap()[4 * last], 1, "{header}");
        assert!(run(last).unwrap_err().fault().is_some(), "{header}");
    }
}

#[test]
fn more_values_than_registers() {
    let each = |line: fn(usize) -> String| (0..150).map(line).collect::<String>();
    let source = format!(
        "kernel void crowded(global const uint *in, global uint *out) {{
            size_t i = get_global_id(0);
            {} for (uint trip = 0; trip < in[i] % 3; trip++) {{ {} }} out[i] = 0 {};
        }}",
        each(|at| format!("uint v{at} = in[i + {at}];")),
        each(|at| format!("v{at} = v{at} * 3 + v{};", (at + 77) % 150)),
        each(|at| format!(" ^ v{at}")),
    );
    compare(
        &source,
        &[Launch::new("crowded", Grid::new(40), &[&random_bytes(1, 4 * 190), &[0; 160]])],
    );
}
