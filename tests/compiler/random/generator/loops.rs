//! Loops, with bounds from constants, arguments, ids and memory.

use super::Writer;
use super::statements::Place;

/// About the most trips that an item makes through nested loops.
const MAX_TRIPS: u32 = 100;

/// The values that a counter takes.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// From zero to below `w`, `h`, `len` or a number.
    Width,
    Height,
    Cells,
    Below(u32),
    /// A few on either side of zero.
    Around,
}

#[derive(Clone, Debug)]
pub struct Counter {
    pub name: String,
    pub bound: Bound,
}

impl Bound {
    /// About how many trips the loop makes.
    fn trips(self) -> u32 {
        match self {
            Self::Width => 30,
            Self::Height | Self::Cells | Self::Around => 5,
            Self::Below(end) => end,
        }
    }
}

/// Loop heads, where `T` is an integer type and `I` the counter. A slip loosens the first `<`.
const HEADS: [(&str, Bound); 19] = [
    ("T I = 0; I < w; I++", Bound::Width),
    ("T I = 0; I < w; I++", Bound::Width),
    ("T I = x; I < w; I += 2", Bound::Width),
    ("T I = 0; I < x + 1; I++", Bound::Width),
    ("int I = w - 1; -1 < I; I--", Bound::Width),
    ("T I = 0; I < h; I++", Bound::Height),
    ("T I = 0; I != h; I++", Bound::Height),
    ("T I = id % 7; I < len; I += len / 4 + 1", Bound::Cells),
    ("T I = id, end = min((int)(id + in[id] % 6), (int)len); I < end; I++", Bound::Cells),
    ("T I = 0; I < 3; I++", Bound::Below(3)),
    ("T I = 0; I < 4; I++", Bound::Below(4)),
    ("uchar I = 1; I < 21; I += 3", Bound::Below(21)),
    ("T I = x & 3; I < 21; I++", Bound::Below(21)),
    ("T I = 0; I < n; I++", Bound::Below(7)),
    ("T I = 0; I < (in[y] & 7); I++", Bound::Below(7)),
    ("T I = 0; I < (v0 & 3); I++", Bound::Below(3)),
    ("T I = 6; 0 < I; I >>= 1", Bound::Below(7)),
    ("int I = -1; I < 2; I++", Bound::Around),
    ("int I = -(n & 3); I < (n & 3) + 1; I++", Bound::Around),
];

impl Writer {
    /// A loop that the items of a group need not run together.
    pub fn repeat(&mut self, place: Place) -> String {
        let (head, bound) = self.pick(&HEADS);
        let trips: u32 = self.counters.iter().map(|counter| counter.bound.trips()).product();
        let is_long = matches!(bound, Bound::Width) && self.shape.is_wide;
        if is_long || trips * bound.trips() > MAX_TRIPS {
            return self.assignment();
        }
        let loosens = self.slips() && !head.contains(">>");
        let head = if loosens { head.replacen('<', "<=", 1) } else { head.into() };
        self.counted(&head, bound, place.in_loop())
    }

    pub fn counted(&mut self, head: &str, bound: Bound, place: Place) -> String {
        let name = format!("i{}", self.counters.len());
        let ty = self.pick(&["int", "int", "uint", "size_t"]);
        let head = head.replace('I', &name).replacen("T ", &format!("{ty} "), 1);
        self.counters.push(Counter { name, bound });
        let body = self.block(place);
        self.counters.pop();
        format!("for ({head}) {body}")
    }

    /// A loop of some other form than a counted one.
    pub fn odd_loop(&mut self, place: Place) -> String {
        let label = self.label();
        match self.rng.u32(..3) {
            0 => {
                let test = if self.slips() { "<=" } else { "<" };
                format!(
                    "for (global const uint *q = in + id / 2; q {test} in + min((int)id / 2 + n, (int)len); q++) \
                     v0 = v0 * 3 + *q;\n"
                )
            }
            1 => {
                let (start, body) = (self.word(), self.block(place.in_loop()));
                format!("for (uint bits = {start} & 0x113; bits; bits &= bits - 1) {body}")
            }
            // It has two entries.
            _ => format!(
                "{{\nuint trips = 0;\nif ({}) goto middle{label};\ntop{label}:;\n{}middle{label}:;\n{}\
                 if (++trips < 2 + (x & 1)) goto top{label};\n}}\n",
                self.condition(),
                self.block(place.apart()),
                self.block(place.apart())
            ),
        }
    }
}
