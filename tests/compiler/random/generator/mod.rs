//! Writes random kernels that are free of races. Each is a function of its seed and its dialect.
//!
//! A kernel works on a box of `w` by `h` by `d` cells, one for each work-item. It reads any cell of
//! `in` and `source`, and writes only its own cells of `out` and `sink`. A buggy kernel has slips
//! in its indices and barriers, which some launches turn into faults, but it still has no races.

mod expressions;
mod groups;
mod indices;
mod launches;
mod loops;
mod statements;
mod types;

use fastrand::Rng;

pub use launches::{Launch, Shape};
use loops::Counter;
use statements::Place;
use types::Ty;

/// What every source file starts with.
pub const PRELUDE: &str = include_str!("prelude.h");
/// The elements of `TABLE` in the prelude.
const TABLE: u32 = 13;

/// What kernels may use.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub double: bool,
    /// Nothing that OpenCL C 1.2 lacks or leaves undefined, so that a peer gives the same bits.
    pub portable: bool,
    /// Barriers in branches and loops, some of which PoCL 3.1 gets wrong.
    pub nested_barriers: bool,
    pub sort: Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// No launch has a fault.
    Sound,
    /// Small, and with slips.
    Buggy,
    /// The same, with one statement or little more.
    Tiny,
}

impl Sort {
    pub fn named(name: &str) -> Self {
        let is_named = |sort: &Self| format!("{sort:?}").eq_ignore_ascii_case(name);
        [Self::Sound, Self::Buggy, Self::Tiny].into_iter().find(is_named).expect("no such sort")
    }
}

impl Dialect {
    fn is_buggy(self) -> bool {
        self.sort != Sort::Sound
    }
}

/// How much a kernel knows of its work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grouping {
    None,
    Ids,
    Barriers,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub seed: u64,
    head: String,
    /// Any line, or block of lines, can be left out without making a race.
    pub body: Vec<String>,
    tail: String,
    pub shape: Shape,
}

impl Kernel {
    pub fn new(seed: u64, dialect: Dialect) -> Self {
        let mut writer = Writer::new(seed, dialect);
        let (variables, statements): (u32, &[u32]) = match dialect.sort {
            Sort::Sound => (writer.rng.u32(2..7), &[2, 4, 8, 16]),
            Sort::Buggy => (writer.rng.u32(1..3), &[1, 1, 2, 3]),
            Sort::Tiny => (1, &[1]),
        };
        writer.budget = writer.pick(statements);
        let mut declarations = String::new();
        for number in 0..variables {
            let ty = if number == 0 { Ty::UINT } else { writer.any_type() };
            declarations += &format!("{ty} v{number} = {};\n", writer.leaf(ty));
            writer.variables.push((format!("v{number}"), ty));
        }
        let mut body = String::new();
        while writer.budget > 0 {
            body += &writer.statement(Place::outermost(writer.shape.grouping));
        }
        let tail = writer.tail();
        Self {
            seed,
            head: writer.head(seed) + &declarations,
            body: body.lines().map(str::to_owned).collect(),
            tail,
            shape: writer.shape,
        }
    }

    pub fn name(&self) -> String {
        format!("k{}", self.seed)
    }

    pub fn text(&self) -> String {
        format!("{}{}\n{}", self.head, self.body.join("\n"), self.tail)
    }
}

/// A kernel being written.
struct Writer {
    rng: Rng,
    dialect: Dialect,
    shape: Shape,
    /// The type of the coordinates.
    coordinate: &'static str,
    /// Where in `out` slot `K` of cell `ID` lies, and where in `sink` this cell does.
    slot: &'static str,
    sink_index: String,
    source: Ty,
    sink: Ty,
    /// The element type and length of the private array `p`, if there is one.
    private: Option<(Ty, u32)>,
    variables: Vec<(String, Ty)>,
    /// The counters of the loops that are open.
    counters: Vec<Counter>,
    labels: u32,
    /// The statements still to write.
    budget: u32,
}

impl Writer {
    fn new(seed: u64, dialect: Dialect) -> Self {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::new(&mut rng, dialect);
        let mut this = Self {
            rng,
            dialect,
            shape,
            coordinate: "",
            slot: "",
            sink_index: String::new(),
            source: Ty::UINT,
            sink: Ty::UINT,
            private: None,
            variables: Vec::new(),
            counters: Vec::new(),
            labels: 0,
            budget: 0,
        };
        this.coordinate = this.pick(&["int", "int", "uint", "size_t"]);
        this.slot = this.pick(&["SLOTS * ID + K", "K * len + ID", "SLOTS * (len - 1 - ID) + K"]);
        this.sink_index = this.own_index();
        (this.source, this.sink) = (this.any_type(), this.any_type());
        if dialect.portable && this.sink.width == 3 {
            // A peer may store a 3-vector's padding.
            this.sink.width = 4;
        }
        let private = (this.any_type(), this.pick(&[3, 4, 7, 21]));
        this.private = this.one_in(if dialect.is_buggy() { 4 } else { 2 }).then_some(private);
        this
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    /// Whether to make a mistake here.
    fn slips(&mut self) -> bool {
        self.dialect.is_buggy() && self.one_in(if self.dialect.sort == Sort::Tiny { 2 } else { 3 })
    }

    fn head(&mut self, seed: u64) -> String {
        let Self { coordinate, source, sink, shape, .. } = *self;
        let mut head = format!(
            "kernel void k{seed}(global uint *out, global const uint *in, global {sink} *sink, \
             global const {source} *source, global ulong *totals, global uint *again, \
             local uint *shared, int w, int h, int d, int n, uint m, Record r) {{\n"
        );
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            head += &format!("const {coordinate} {name} = {}; ", shape.coordinate(axis));
        }
        if shape.overhangs {
            head += &format!(
                "if ({}) return;",
                ["x >= w", "y >= h", "z >= d"][..shape.axes].join(" || ")
            );
        }
        head += &format!("\nconst {coordinate} id = (z * h + y) * w + x, len = w * h * d;\n");
        if shape.grouping != Grouping::None {
            head += "const uint l = LOCAL_ID, size = LOCAL_SIZE; local uint tile[256];\n";
        }
        if shape.aliases {
            head += "SAME_BUFFER(again, out);\n";
        }
        if let Some((ty, length)) = self.private {
            let is_set = self.dialect.portable || self.rng.bool();
            let start = format!(" = {{({ty})(({})x)}}", ty.element());
            head += &format!("{ty} p[{length}]{};\n", if is_set { &start } else { "" });
        }
        head
    }

    /// Makes every variable matter.
    fn tail(&mut self) -> String {
        let private = self.private.map(|(ty, _)| ("p[1]".to_owned(), ty));
        let digests: Vec<String> =
            self.variables.iter().chain(&private).map(|(name, ty)| ty.digest(name)).collect();
        let operator = self.pick(&["=", "^="]);
        format!("out[{}] {operator} {};\n}}\n", self.slot_of("id", "0"), digests.join(" * 3 + "))
    }

    /// The index in `out` of one of a cell's slots.
    fn slot_of(&self, cell: &str, slot: &str) -> String {
        let slots = self.shape.slots.to_string();
        self.slot.replace("SLOTS", &slots).replace("ID", cell).replace('K', slot)
    }
}
