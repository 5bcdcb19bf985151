//! Grids and arguments for a random kernel.

use cruller::Grid;
use cruller::signature::{Param, Scalar, Shape as DataShape, Signature};
use fastrand::Rng;

use super::{Dialect, Grouping, Sort};

const MAX_GROUP_ITEMS: usize = 256;
const TOTALS: usize = 8;

/// Group sizes for grids of one, two and three axes.
const GROUPS: [&[[usize; 3]]; 3] = [
    &[[64, 1, 1], [32, 1, 1], [16, 1, 1], [13, 1, 1], [8, 1, 1], [3, 1, 1], [100, 1, 1]],
    &[[16, 4, 1], [8, 8, 1], [32, 2, 1], [8, 2, 1], [5, 3, 1], [1, 7, 1], [16, 1, 1]],
    &[[5, 3, 2], [8, 2, 2], [4, 4, 4], [32, 2, 2], [1, 1, 3]],
];

/// How a kernel finds its cell. Only one that ignores its group has any but the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mapping {
    GlobalIds,
    /// `x` runs along the grid's second axis, and `y` along its first.
    Swapped,
    /// The grid is a line, which division cuts into rows.
    Flat,
    /// It makes its own global ids, so its groups must be whole.
    FromGroups,
}

/// What a kernel asks of its launches.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    dialect: Dialect,
    pub(super) axes: usize,
    pub(super) grouping: Grouping,
    pub(super) mapping: Mapping,
    /// It subtracts the grid's offset.
    pub(super) offset: bool,
    /// Items outside the box return at once.
    pub(super) overhangs: bool,
    /// It has no loop along a row, so rows may be long.
    pub(super) is_wide: bool,
    /// The elements of `out` that each cell owns.
    pub(super) slots: u32,
    /// `again` is the same buffer as `out`, and not null.
    pub aliases: bool,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub global: Vec<usize>,
    pub group: Option<Vec<usize>>,
    pub offset: Vec<usize>,
    /// The bytes of each value or buffer, or as many as a local argument has.
    pub arguments: Vec<Vec<u8>>,
}

impl Launch {
    pub fn grid(&self) -> Grid {
        let grid = Grid::new(&self.global[..]).offset(&self.offset[..]);
        self.group.as_ref().map_or(grid, |group| grid.group(&group[..]))
    }
}

impl Shape {
    pub(super) fn new(rng: &mut Rng, dialect: Dialect) -> Self {
        let axes = [1, 1, 2, 2, 2, 3][rng.usize(..6)];
        let grouping = match rng.u32(..8) {
            0 => Grouping::Ids,
            1..=3 => Grouping::Barriers,
            _ => Grouping::None,
        };
        let mapping = match (grouping, axes, rng.u32(..6)) {
            (Grouping::None, 2.., 0) => Mapping::Swapped,
            (Grouping::None, 2, 1 | 2) => Mapping::Flat,
            (Grouping::None, _, 3) => Mapping::FromGroups,
            _ => Mapping::GlobalIds,
        };
        Self {
            mapping,
            dialect,
            axes,
            grouping,
            offset: rng.u32(..6) == 0,
            overhangs: grouping != Grouping::Barriers && rng.bool(),
            is_wide: rng.u32(..if axes == 1 { 2 } else { 4 }) == 0,
            slots: rng.u32(1..5),
            aliases: rng.u32(..8) == 0,
        }
    }

    /// The cell's place along one axis of the box.
    pub(super) fn coordinate(&self, axis: usize) -> String {
        let id = |axis: usize| match self.offset {
            true => format!("(get_global_id({axis}) - get_global_offset({axis}))"),
            false => format!("get_global_id({axis})"),
        };
        match self.mapping {
            _ if axis >= self.axes => "0".into(),
            Mapping::Swapped if axis < 2 => id(1 - axis),
            Mapping::Flat => format!("(int){} {} w", id(0), ["%", "/"][axis]),
            Mapping::FromGroups => {
                format!("get_group_id({axis}) * get_local_size({axis}) + get_local_id({axis})")
            }
            _ => id(axis),
        }
    }

    /// How many different launches the kernel is worth. A second asks for a variant that serves both.
    pub fn launches(&self, seed: u64) -> usize {
        if self.dialect.sort != Sort::Tiny && seed.is_multiple_of(4) { 2 } else { 1 }
    }

    pub fn launch(&self, signature: &Signature, rng: &mut Rng) -> Launch {
        let axes = if self.mapping == Mapping::Flat { 1 } else { self.axes };
        let needs_whole_groups = self.dialect.portable || self.mapping == Mapping::FromGroups;
        let groups = GROUPS[axes - 1];
        let mut group = groups[rng.usize(..groups.len())];
        let mut sides = self.sides(group, rng);
        let whole =
            |sides: [usize; 3]| [0, 1, 2].map(|axis| sides[axis].next_multiple_of(group[axis]));
        if needs_whole_groups && !self.overhangs {
            sides = whole(sides);
        }
        let is_padded = needs_whole_groups || (self.overhangs && rng.bool());
        let covered = if axes < self.axes { [sides[0] * sides[1], 1, 1] } else { sides };
        let mut global = if is_padded { whole(covered) } else { covered };
        if self.mapping == Mapping::Swapped {
            [&mut global, &mut group].into_iter().for_each(|sizes| sizes.swap(0, 1));
        }
        let has_group =
            (self.dialect.portable && self.grouping != Grouping::None) || rng.u32(..4) > 0;
        let group_items = if has_group { group.iter().product() } else { MAX_GROUP_ITEMS };
        let arguments =
            signature.params.iter().map(|param| self.argument(param, sides, group_items, rng));
        Launch {
            arguments: arguments.collect(),
            global: global[..axes].into(),
            group: has_group.then(|| group[..axes].into()),
            offset: (0..axes).map(|_| if self.offset { rng.usize(..70) } else { 0 }).collect(),
        }
    }

    /// The box: whole groups along some axes, and any size along others.
    fn sides(&self, group: [usize; 3], rng: &mut Rng) -> [usize; 3] {
        let mut most = match (self.axes, self.is_wide) {
            (1, false) => [70, 1, 1],
            (1, true) => [1200, 1, 1],
            (2, false) => [48, 18, 1],
            (2, true) => [130, 24, 1],
            _ => [34, 6, 4],
        };
        if self.dialect.is_buggy() && rng.u32(..4) > 0 {
            most = [most[0].min(70), most[1].min(5), most[2].min(2)];
        }
        [0, 1, 2].map(|axis| {
            let side = rng.usize(1..=most[axis]).max(rng.usize(1..=most[axis]));
            if rng.bool() { side.next_multiple_of(group[axis]) } else { side }
        })
    }

    fn argument(
        &self,
        param: &Param,
        sides: [usize; 3],
        group_items: usize,
        rng: &mut Rng,
    ) -> Vec<u8> {
        let int = |value: usize| (value as u32).to_le_bytes().to_vec();
        let cells: usize = sides.iter().product();
        let elements = match param.name.as_str() {
            "w" => return int(sides[0]),
            "h" => return int(sides[1]),
            "d" => return int(sides[2]),
            "n" => return int(rng.usize(..7)),
            "m" | "r" => return (0..param.data.size).map(|_| rng.u8(..)).collect(),
            "again" => 0,
            "out" => cells * self.slots as usize,
            "totals" => TOTALS,
            "shared" => group_items,
            _ => cells,
        };
        let elements = match rng.u32(..if self.dialect.is_buggy() { 48 } else { 1 }) {
            1 | 2 => elements.saturating_sub(1),
            3 => elements / rng.usize(2..100),
            _ => elements,
        };
        contents(param, elements * param.data.size as usize, rng)
    }
}

/// Numbers of all magnitudes; floats are mostly ones that sums do not swallow.
fn contents(param: &Param, bytes: usize, rng: &mut Rng) -> Vec<u8> {
    let mut contents = Vec::with_capacity(bytes + size_of::<u64>());
    while contents.len() < bytes {
        let modest = (rng.f64() - 0.5) * 1000.0;
        match (&param.data.shape, rng.u32(..8)) {
            (DataShape::Vector(Scalar::F32, _), 1..) => {
                contents.extend((modest as f32).to_le_bytes())
            }
            (DataShape::Vector(Scalar::F64, _), 1..) => contents.extend(modest.to_le_bytes()),
            (_, 1..) => contents
                .extend([(); 2].map(|()| (rng.u32(..) >> rng.u32(..32)).to_le_bytes()).concat()),
            (_, 0) => contents.extend(rng.u64(..).to_le_bytes()),
        }
    }
    contents.truncate(bytes);
    contents
}
