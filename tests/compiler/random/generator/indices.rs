//! Loads, and the shapes of index that optimisers reason about.

use cruller::signature::Scalar;

use super::loops::Bound;
use super::types::Ty;
use super::{TABLE, Writer};

/// Indices of cells, where `K` is a small positive number and `S` a small one of either sign.
const CELLS: [&str; 14] = [
    "id",
    "id",
    "len - 1 - id",
    "id / 2",
    "x",
    "y * w",
    "(z * w + x) * h + y",
    "y * w + clamp((int)x + S, 0, w - 1)",
    "clamp((int)y + S, 0, h - 1) * w + clamp((int)x - S, 0, w - 1)",
    "y * w + (x + K) % w",
    "(K * id + 1) % len",
    "min((int)id + K, (int)len - 1)",
    "max((int)id - K, 0)",
    "id & ~K",
];

/// The same, each wrong in some launches.
const WRONG_CELLS: [&str; 18] = [
    "id + S",
    "id + n - 3",
    "id + (n > 3)",
    "len - id",
    "id * (n & 3)",
    "id | K",
    "x * w + y",
    "y * w + clamp((int)x + S, 0, w)",
    "(y + (n & 1)) * w + x",
    "min((int)id + K, (int)len)",
    "(K * id + 1) % (len + 1)",
    "id == m % (2 * len) ? len : id",
    "in[id] & 63",
    "(int)(id + (m & 0x80000000))",
    "(uchar)(id + n)",
    "id + ((long)(n & 1) << 30)",
    "id + ((long)(n & 1) << 32)",
    "(uint)id - (n & 1)",
];

/// Tests that keep a neighbour's index in bounds, and ones that nearly do.
const NEIGHBOURS: [[&str; 2]; 5] = [
    ["x >= K", "id - K"],
    ["x + K < w", "id + K"],
    ["y > 0 && x + K < w", "id - w + K"],
    ["y + 1 < h", "id + w"],
    ["(uint)(id + S) < len", "id + S"],
];
const WRONG_NEIGHBOURS: [[&str; 2]; 4] = [
    ["x + K <= w", "id + K"],
    ["x > 0", "id - K"],
    ["y < h - (n & 1)", "id + w"],
    ["(int)(id + S) < (int)len", "id + S"],
];

impl Writer {
    /// Something read from memory, and its type.
    pub fn load(&mut self) -> (String, Ty) {
        let word = match self.rng.u32(..16) {
            0..=2 => {
                let value = format!("source[{}]", self.cell());
                return (self.source.without_nan(&value), self.source);
            }
            3 | 4 if let Some((ty, length)) = self.private => {
                return (format!("p[{}]", self.index(length)), ty);
            }
            5 => return self.wide_load(),
            6 => format!("TABLE[{}]", self.index(TABLE)),
            7 => self.own_slot(),
            8 | 9 => {
                let wrong = self.slips();
                let [test, index] = self.pick(if wrong { &WRONG_NEIGHBOURS } else { &NEIGHBOURS });
                self.with_numbers(&format!("({test} ? in[{index}] : m)"))
            }
            10 => return self.cast_load(),
            _ => format!("in[{}]", self.cell()),
        };
        (word, Ty::UINT)
    }

    fn with_numbers(&mut self, pattern: &str) -> String {
        let (positive, signed) = (self.rng.u32(1..4), self.rng.i32(-2..3));
        pattern.replace('K', &positive.to_string()).replace('S', &format!("({signed})"))
    }

    /// An index below `len`.
    pub fn cell(&mut self) -> String {
        let pattern = match self.rng.choice(&self.counters).cloned() {
            Some(counter) if !self.one_in(4) => {
                return self.counted_cell(&counter.name, counter.bound);
            }
            _ if self.slips() => self.pick(&WRONG_CELLS),
            _ if self.one_in(8) => return format!("{} % (uint)len", self.word()),
            _ => self.pick(&CELLS),
        };
        self.with_numbers(pattern)
    }

    fn counted_cell(&mut self, counter: &str, bound: Bound) -> String {
        let patterns: &[&str] = match bound {
            Bound::Width => &["y * w + I", "I", "I * h + y", "(y + 1) * w - 1 - I"],
            Bound::Height => &["I * w + x", "x * h + I", "I * w"],
            Bound::Cells => &["I", "len - 1 - I"],
            _ if self.slips() => &["id + I", "x * I", "y * w + I", "id - I"],
            Bound::Below(_) => &["(id + I) % len", "min((int)(id + I), (int)len - 1)", "I % len"],
            Bound::Around => &[
                "y * w + clamp((int)x + I, 0, w - 1)",
                "clamp((int)y + I, 0, h - 1) * w + x",
                "min(max((int)id + I, 0), (int)len - 1)",
            ],
        };
        self.pick(patterns).replace('I', counter)
    }

    /// An index below `length`.
    pub fn index(&mut self, length: u32) -> String {
        let end = length + u32::from(self.slips());
        self.index_below(end)
    }

    fn index_below(&mut self, end: u32) -> String {
        let fits = |bound: Bound| matches!(bound, Bound::Below(limit) if limit <= end);
        match self.rng.u32(..6) {
            0..=2 if let Some(counter) = self.counters.iter().find(|c| fits(c.bound)) => {
                counter.name.clone()
            }
            0 => format!("clamp((int)x - {}, 0, {end} - 1)", self.rng.u32(..3)),
            1 => format!("min({}, {end}u - 1)", self.word()),
            2 => self.rng.u32(..end).to_string(),
            3 => format!("n % {end}"),
            _ => format!("{} % {end}", self.word()),
        }
    }

    /// One of this cell's slots, as a place.
    pub fn own_slot(&mut self) -> String {
        let buffer = if self.shape.aliases && self.rng.bool() { "again" } else { "out" };
        let slot = format!("({})", self.index_below(self.shape.slots));
        format!("{buffer}[{}]", self.slot_of("id", &slot))
    }

    /// An index that no other item has, though a wrong one may be out of bounds.
    pub fn own_index(&mut self) -> String {
        let wrong = ["id + 1", "id + n - 3", "len - id", "id * (1 + (n & 1))"];
        let right = ["id", "id", "len - 1 - id", "(z * w + x) * h + y"];
        let patterns = if self.slips() { &wrong } else { &right };
        self.pick(patterns).into()
    }

    fn wide_load(&mut self) -> (String, Ty) {
        let ty = Ty::of(Scalar::U32, self.pick(&[2, 3, 4, 4, 8]));
        let (width, slack) = (ty.width, u32::from(self.slips()));
        let start =
            self.pick(&["id", "id", "N * id", "x / 2 * N"]).replace('N', &width.to_string());
        let load = if !self.dialect.portable && self.rng.bool() {
            format!("*(global const {ty} *)(in + {start})")
        } else {
            format!("vload{width}(0, in + {start})")
        };
        (format!("({start} + {width} <= len + {slack} ? {load} : ({ty})m)"), ty)
    }

    /// A load through a pointer that has been cast or chosen.
    fn cast_load(&mut self) -> (String, Ty) {
        let bytes = "((global const uchar *)in";
        let wrong = self.slips();
        let value = match (self.rng.u32(..5), wrong) {
            (0, _) => format!("(uint){bytes})[4 * ({}) + (n & 3)]", self.cell()),
            (1, false) => format!("(uint)*(global const ushort *){bytes} + 4 * id + (n & 2))"),
            (1, true) => format!("*(global const uint *){bytes} + 4 * (id / 2) + (x == n))"),
            (2, _) => {
                let test = format!("5 * id + {} <= 4 * len", if wrong { 1 } else { 5 });
                format!("({test} ? ((global const Packed *)in)[id].key : m)")
            }
            // Further out it might meet another buffer, which it may reach.
            (3, true) => "*(global const uint *)((ulong)in + 4 * ((long)id + n - 3))".into(),
            (3, false) => "*(global const uint *)((ulong)in + 4 * id)".into(),
            (_, true) => format!("({} ? in : 0)[id]", self.condition()),
            (_, false) => format!("*({} ? in + x : &{})", self.condition(), self.own_slot()),
        };
        (value, Ty::UINT)
    }
}
