//! Makes random kernels that are free of races, with a grid and arguments for each.

use crate::support::Launch;

/// The elements of `in`, and of the private array.
const INPUTS: u32 = 97;
const PRIVATE: u32 = 6;
/// The elements of `out` that each item owns.
const SLOTS: u32 = 3;

pub struct Generator {
    state: u64,
    /// Whether the kernel may look at its group.
    grouped: bool,
    /// The counters of the loops that are open.
    counters: Vec<String>,
    labels: u32,
    budget: u32,
}

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// The whole group gets here, and nothing may leave early.
    together: bool,
    can_break: bool,
}

impl Generator {
    pub fn launch(seed: u64) -> Launch {
        let mut this = Self {
            state: seed,
            grouped: seed % 2 == 1,
            counters: Vec::new(),
            labels: 0,
            budget: 22,
        };
        let shapes = [
            [64, 1, 1],
            [32, 1, 1],
            [13, 1, 1],
            [16, 4, 1],
            [8, 8, 1],
            [5, 3, 2],
            [1, 7, 1],
            [32, 2, 2],
        ];
        let group: [u32; 3] = this.pick(&shapes);
        let groups: [u32; 3] = this.pick(&[[2, 1, 1], [9, 1, 1], [17, 1, 1], [2, 9, 1], [2, 2, 2]]);
        let ragged = this.pick(&[0, 0, 3]);
        let global: [u32; 3] =
            std::array::from_fn(|axis| group[axis] * groups[axis] - ragged.min(group[axis] - 1));
        let items = global.iter().product::<u32>();
        let place = Place { depth: 0, together: this.grouped, can_break: false };
        let mut body = String::new();
        while this.budget > 0 {
            body += &this.statement(place);
        }
        if seed.is_multiple_of(5) {
            // A read that may or may not be out of bounds, and whose value always matters.
            let index = this.pick(&[
                "x + n",
                "(int)x - 1 + (a & 1)",
                "b % 98",
                "x < 97 ? x : 0",
                "min(x, 96u + (n & 1))",
            ]);
            body += &format!("tally[2 + id] = in[{index}];\n");
        }
        let group_ids = if this.grouped {
            "const uint l = get_local_linear_id(), size = get_local_size(0) * get_local_size(1) * get_local_size(2);"
        } else {
            ""
        };
        let source = format!(
            "kernel void run(global uint *out, global const uint *in, global uint *tally, local uint *shared, int n, uint m) {{\n\
             const uint x = get_global_id(0), y = get_global_id(1), id = get_global_linear_id(); {group_ids}\n\
             global uint *mine = out + {SLOTS} * id; uint p[{PRIVATE}] = {{1, 2, x}};\n\
             uint a = in[id % {INPUTS}], b = x, c = m; int d = y - n; ulong w = a * 0x10001ul; float f = x; uchar t = a;\n\
             {body}mine[0] ^= a + 3 * b + 5 * c + 7 * d + (w >> 29) + w + (int)f + t + p[1];\n}}\n"
        );
        let input = (0..INPUTS).map(|_| this.next() as u32 >> this.below(32)).collect();
        let scalars = [vec![this.below(7)], vec![this.next() as u32]];
        let buffers =
            [vec![9; (SLOTS * items) as usize], input, vec![0; 2 + items as usize], vec![0; 128]];
        Launch { source, global, group, arguments: buffers.into_iter().chain(scalars).collect() }
    }

    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ self.state >> 31).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 20
    }

    fn below(&mut self, end: u32) -> u32 {
        (self.next() % u64::from(end)) as u32
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize].clone()
    }

    fn leaf(&mut self) -> String {
        match self.below(8) {
            0 if !self.counters.is_empty() => self.pick(&self.counters.clone()),
            1 if self.grouped => {
                self.pick(&["l", "get_local_id(0)", "get_group_id(0)", "get_local_id(1)"]).into()
            }
            2 => self.pick(&["0", "1", "3", "8", "31", "-1", "255", "0x7fffffff"]).into(),
            _ => self
                .pick(&["a", "b", "c", "d", "w", "t", "x", "y", "n", "m", "id", "(int)f"])
                .into(),
        }
    }

    fn index(&mut self, length: u32) -> String {
        let value = self.expression(1);
        match self.below(4) {
            0 => format!("clamp((int)x + {} - 2, 0, {length} - 1)", self.below(5)),
            1 => format!("min((uint){value}, {length}u - 1)"),
            2 => self.below(length).to_string(),
            _ => format!("(uint){value} % {length}"),
        }
    }

    fn expression(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        let (a, b) = (self.expression(depth), self.expression(depth));
        match self.below(14) {
            0 => format!("in[{}]", self.index(INPUTS)),
            1 => format!("p[{}]", self.index(PRIVATE)),
            2 => format!("({} ? {a} : {b})", self.condition()),
            3 => format!("({}){a}", self.pick(&["char", "ushort", "int", "uint", "long"])),
            4 => format!("{}((int){a}, (int){b})", self.pick(&["min", "max", "rotate", "mul_hi"])),
            5 => format!("((uint){a} {} ((uint){b} & 63))", self.pick(&["/", "%", "<<", ">>"])),
            6 => format!("({a} {} {})", self.pick(&["/", "%", ">>"]), self.pick(&[2, 7, 16])),
            7 => format!("(x + {0} < {INPUTS} ? in[x + {0}] : {a})", self.below(3)),
            8 => a,
            _ => format!("({a} {} {b})", self.pick(&["+", "+", "-", "*", "&", "|", "^"])),
        }
    }

    fn condition(&mut self) -> String {
        match self.below(7) {
            0 => {
                format!("({} {} {})", self.condition(), self.pick(&["&&", "||"]), self.condition())
            }
            1 => format!("({} & {})", self.leaf(), self.pick(&[1, 2, 12])),
            2 => self
                .pick(&[
                    "(x > 0)",
                    "(x < get_global_size(0) - 1)",
                    "(y >= 1)",
                    "(n > 2)",
                    "(x < 20)",
                ])
                .into(),
            _ => format!(
                "({} {} {})",
                self.expression(1),
                self.pick(&["<", "<=", "!=", ">"]),
                self.leaf()
            ),
        }
    }

    /// A small number that is the same in the whole group, though not always provably.
    fn uniform(&mut self) -> &'static str {
        self.pick(&[
            "n",
            "3",
            "get_group_id(0) % 3",
            "in[get_group_id(0)] & 3",
            "(l + n) / 1024 + 2",
            "work_group_broadcast(a, 0) & 3",
        ])
    }

    fn block(&mut self, place: Place) -> String {
        let inner = Place { depth: place.depth + 1, ..place };
        format!(
            "{{\n{}}}\n",
            (0..=self.below(3)).map(|_| self.statement(inner)).collect::<String>()
        )
    }

    fn counted(&mut self, start: &str, limit: &str, place: Place) -> String {
        let (counter, step) = (format!("i{}", self.counters.len()), self.pick(&[1, 1, 2]));
        self.counters.push(counter.clone());
        let body = self.block(place);
        self.counters.pop();
        let ty = self.pick(&["int", "uint", "size_t"]);
        format!(
            "for ({ty} {counter} = {start}, end = {limit}; {counter} < end; {counter} += {step}) {body}"
        )
    }

    fn statement(&mut self, place: Place) -> String {
        self.budget = self.budget.saturating_sub(1);
        let apart =
            Place { together: false, can_break: place.can_break && !place.together, ..place };
        let (value, nests) = (self.expression(2), place.depth < 3 && self.budget > 0);
        match self.below(22) {
            0 | 1 if nests => format!("if ({}) {}", self.condition(), self.block(apart)),
            2 if nests => format!(
                "if ({}) {} else {}",
                self.condition(),
                self.block(apart),
                self.block(apart)
            ),
            3 | 4 if nests => {
                let (start, limit) = (
                    self.pick(&["0", "0", "x & 3", "1"]),
                    self.pick(&["4", "n", "a & 7", "y % 3", "21"]),
                );
                self.counted(start, limit, Place { can_break: true, ..apart })
            }
            5 if nests => {
                let arms = Place { can_break: false, ..apart };
                format!(
                    "switch ({value} & 3) {{ case 0: {} case 1: {} break; default: {} }}\n",
                    self.block(arms),
                    self.block(arms),
                    self.block(arms)
                )
            }
            6 if nests && !place.together => {
                self.labels += 1;
                let label = self.labels;
                format!(
                    "if ({}) goto skip{label};\n{} skip{label}:;\n",
                    self.condition(),
                    self.block(place)
                )
            }
            7 if nests && place.together => {
                format!("if (({}) > 1) {}", self.uniform(), self.block(place))
            }
            8 if nests && place.together => {
                let limit = self.uniform();
                self.counted("0", limit, place)
            }
            9 | 10 if place.together => format!(
                "shared[l] = {value}; barrier(CLK_LOCAL_MEM_FENCE); b += shared[{}]; barrier(CLK_LOCAL_MEM_FENCE);\n",
                self.pick(&["size - 1 - l", "(l + 1) % size", "a % size", "0"])
            ),
            11 if place.together => {
                let name = self.pick(&[
                    "reduce_add",
                    "reduce_max",
                    "scan_inclusive_add",
                    "scan_exclusive_min",
                ]);
                format!(
                    "c ^= work_group_{name}(({}){value});\n",
                    self.pick(&["int", "uint", "ulong"])
                )
            }
            9..=11 if place.can_break && !place.together => {
                format!("if ({}) {};\n", self.condition(), self.pick(&["break", "continue"]))
            }
            12 if !self.grouped && place.depth > 0 => {
                format!("if ({}) return;\n", self.condition())
            }
            13 => format!("p[{}] += {value};\n", self.index(PRIVATE)),
            14 => format!("mine[{}] += {value};\n", self.index(SLOTS)),
            15 => format!(
                "{};\n",
                self.pick(&[
                    "atomic_add(tally, a)",
                    "atomic_max(tally + 1, b ^ c)",
                    "c += atomic_inc(mine + 2)"
                ])
            ),
            16 => format!("f = fmin(floor(f * 0.5f) + (short){value}, 1e6f);\n"),
            17 => format!("*({} ? (uint *)p + 2 : mine + 1) ^= {value};\n", self.condition()),
            _ => format!(
                "{} {} {value};\n",
                self.pick(&["a", "b", "c", "d", "w", "t"]),
                self.pick(&["=", "+=", "^="])
            ),
        }
    }
}
