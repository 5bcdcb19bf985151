//! A kernel, its values and its regions of memory.

use std::sync::Arc;

use serde::Deserialize;
use smallvec::SmallVec;

use super::{Access, Block, Location, Op, Type};
use crate::binary::block::{self, status};
use crate::binary::{Facts, ImageKind, Param, ParamKind, ProgramData, Signature, Site, SiteKind};

/// An SSA value: an index into [`Kernel::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// These bits, zero-extended. Constants are visible everywhere and stand in no block.
    Const(u64),
    /// Fills a place that is never read on this path. Otherwise it is a constant zero.
    Unused,
    /// A pure operation, computed where its [`Stmt::Let`] stands.
    Op(Op, Values),
    /// A result of a statement, or a parameter of a loop.
    Result,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ValueInfo {
    pub ty: Type,
    pub def: Def,
}

/// An index into [`Kernel::regions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegionId(pub u32);

impl RegionId {
    /// No memory at all: where null and wild pointers point.
    pub const NOWHERE: Self = Self(0);
    /// The launch's [status record](crate::binary::block::status).
    pub const STATUS: Self = Self(1);
    /// Not yet known: the access's index is an [`Op::Address`].
    pub const UNRESOLVED: Self = Self(2);

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Global,
    /// One copy per group.
    Local,
    /// One copy per item.
    Private,
    /// One copy per group, for the compiler's own use on a CPU.
    Workspace,
}

/// A piece of memory with bounds of its own: an argument, an array or a constant table.
///
/// It starts `offset` bytes after the `u64` at `slot` in the launch block, or after the start of
/// its space if it has no slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub name: String,
    pub space: Space,
    pub slot: Option<u32>,
    pub offset: u64,
    /// The size in bytes, if known. That of an argument is also in its slot.
    pub size: Option<u64>,
    /// A power of two that divides its address.
    pub align: u32,
    /// Whether the source may store to it.
    pub writable: bool,
    /// The position of the argument that it is.
    pub param: Option<u32>,
    /// The size of the elements that the source declares.
    pub element_bytes: u32,
    /// For a table or a variable, the address by which every kernel of the program knows it.
    pub address: Option<u64>,
}

/// One kernel, with every call inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub signature: Signature,
    /// What the code assumes of its launches.
    pub facts: Facts,
    /// The block of one such launch, or nothing. See [`Kernel::typical`].
    pub example: Arc<[u8]>,
    /// The axis of the user's grid that has changed places with x; 0 if none has.
    pub swapped: usize,
    /// The range of [`Op::LocalId`], where it is known.
    pub group: Option<[u32; 3]>,
    /// Whether a load stays even if nothing needs its value, as it may be a fault that has no check yet.
    pub keeps_loads: bool,
    /// Whether a load outside its region gives zero, and is no fault. See [`Kernel::forgives`].
    pub zeroes_stray_reads: bool,
    /// Whether an item [may wait](crate::compiler::lanes::waiting) for another. Each then gets a thread of its own.
    pub waits: bool,
    pub values: Vec<ValueInfo>,
    pub body: Block,
    pub regions: Vec<Region>,
    /// The bytes behind the program's tables and variables.
    pub data: Arc<ProgramData>,
    pub files: Vec<String>,
    /// What each [`Fault`](super::Fault) says.
    pub sites: Arc<Vec<Site>>,
}

impl Region {
    /// What a pointer parameter points to.
    pub fn argument(param: &Param, position: usize, slot: u32) -> Self {
        let is_local = param.kind == ParamKind::Local;
        let (space, align) = if is_local {
            (Space::Local, block::LOCAL_ALIGN)
        } else {
            (Space::Global, param.data.align)
        };
        Self {
            slot: Some(slot),
            size: None,
            writable: param.kind != ParamKind::ReadOnly,
            param: Some(position as u32),
            element_bytes: param.data.size,
            ..Self::array(&param.name, space, 0, align)
        }
    }

    /// Whether it is one of the program's tables or variables.
    pub fn is_static(&self) -> bool {
        self.address.is_some()
    }

    /// A region with no slot, whose offset is chosen when memory is laid out.
    pub fn array(name: &str, space: Space, size: u64, align: u32) -> Self {
        Self {
            name: name.to_owned(),
            space,
            slot: None,
            offset: 0,
            size: Some(size),
            align,
            writable: true,
            param: None,
            element_bytes: 1,
            address: None,
        }
    }
}

impl Kernel {
    /// A kernel with no code, and only the values and regions that every kernel has.
    pub fn new(signature: Signature) -> Self {
        let truth = |bits: u64| ValueInfo { ty: Type::Bool, def: Def::Const(bits) };
        let nowhere = |name: &str| Region::array(name, Space::Global, 0, 1);
        let status = Region {
            slot: Some(block::STATUS),
            ..Region::array("status", Space::Global, status::BYTES.into(), status::ALIGN)
        };
        Self {
            signature,
            facts: Facts::default(),
            example: Arc::default(),
            swapped: 0,
            group: None,
            keeps_loads: false,
            zeroes_stray_reads: false,
            waits: false,
            values: vec![truth(0), truth(1)],
            body: Block::default(),
            regions: vec![nowhere("nowhere"), status, nowhere("unresolved")],
            data: Arc::default(),
            files: Vec::new(),
            sites: Arc::default(),
        }
    }

    /// Where the launch block has a field of its header for one of the kernel's axes.
    pub fn header_offset(&self, field: u32, axis: usize) -> u32 {
        let is_swapped = matches!(field, block::GLOBAL_SIZE | block::GLOBAL_OFFSET)
            && [0, self.swapped].contains(&axis);
        block::axis_word(field, if is_swapped { self.swapped - axis } else { axis })
    }

    pub fn add_region(&mut self, region: Region) -> RegionId {
        self.regions.push(region);
        RegionId(self.regions.len() as u32 - 1)
    }

    /// Adds one of the program's tables, or if it is writable, one of its variables.
    pub fn add_static(&mut self, region: Region) -> RegionId {
        let slot = if region.writable {
            block::Slots::of_role(&self.signature, block::Role::Variables)
        } else {
            Some(block::CONSTANTS)
        };
        self.add_region(Region { slot, ..region })
    }

    /// Adds an implicit buffer parameter, and its region.
    pub fn add_implicit(&mut self, role: block::Role, param: Param) -> RegionId {
        let position = self.signature.all_params().count();
        self.signature.implicit.push((role, param.clone()));
        let slot = block::Slots::of(&self.signature).offsets[position];
        self.add_region(Region::argument(&param, position, slot))
    }

    /// The kind of image that a region is, if it is one. No pointer of the source can reach it.
    pub fn image_kind(&self, id: RegionId) -> Option<ImageKind> {
        self.signature.params.get(self.regions.get(id.index())?.param? as usize)?.image()
    }

    /// Whether an access is no fault for being out of bounds. Images report every fault of theirs as
    /// such an access, so they are never forgiven.
    pub fn forgives(&self, access: &Access) -> bool {
        self.zeroes_stray_reads && !access.writes() && self.image_kind(access.region).is_none()
    }

    /// Whether nothing can change the region while the kernel runs.
    pub fn is_invariant(&self, id: RegionId) -> bool {
        let region = self.region(id);
        let unaliased = self.facts.distinct || region.param.is_none();
        !region.writable && unaliased
    }

    /// Whether the region is known to be no larger than [`Facts::SMALL_BYTES`].
    pub fn is_small(&self, id: RegionId) -> bool {
        let region = self.region(id);
        match region.size {
            Some(size) => size <= Facts::SMALL_BYTES,
            None => self.facts.small || region.space != Space::Global,
        }
    }

    /// If this word of the launch block is the size of an argument, the most that it can be.
    pub fn largest_size_at(&self, offset: u32) -> Option<u64> {
        let is_its =
            |it: &Region| it.param.is_some() && it.slot == offset.checked_sub(block::SLOT_SIZE);
        let id = RegionId(self.regions.iter().position(is_its)? as u32);
        Some(if self.is_small(id) { Facts::SMALL_BYTES } else { 1 << 62 })
    }

    /// The bytes that the laid-out regions of a space take, arguments aside.
    pub fn space_bytes(&self, space: Space) -> u64 {
        let laid_out = self.regions.iter().filter(|r| r.space == space && r.slot.is_none());
        laid_out.map(|region| region.offset + region.size.unwrap_or(0)).max().unwrap_or(0)
    }

    /// Describes a check of `region`, which is [`RegionId::NOWHERE`] if it checks no memory.
    pub fn site(&self, kind: SiteKind, location: Location, region: RegionId) -> Site {
        let region = (region != RegionId::NOWHERE).then(|| self.region(region));
        let array = region.filter(|region| region.param.is_none());
        Site {
            kind,
            name: region.map(|region| region.name.clone()).unwrap_or_default(),
            param: region.and_then(|region| region.param),
            element_bytes: region.map_or(1, |region| region.element_bytes),
            array_bytes: array.and_then(|region| region.size),
            file: self.files.get(location.file as usize).cloned().unwrap_or_default(),
            line: location.line,
            text: String::new(),
        }
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    /// The type of an access's results; any will do if it has none.
    pub fn result_type(&self, results: &[Value]) -> Type {
        results.first().map_or(Type::I32, |&result| self.ty(result))
    }

    /// The type of the values that an access moves.
    pub fn element_type(&self, access: &Access) -> Type {
        self.result_type(if access.data.is_empty() { &access.results } else { &access.data })
    }

    pub fn def(&self, value: Value) -> &Def {
        &self.values[value.index()].def
    }

    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id.index()]
    }

    /// The bits of a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.def(value) {
            Def::Const(bits) => Some(*bits),
            Def::Unused => Some(0),
            _ => None,
        }
    }

    /// An integer constant, read as signed.
    pub fn signed_constant(&self, value: Value) -> Option<i64> {
        self.constant(value).map(|bits| self.ty(value).signed(bits))
    }

    pub fn is_opaque(&self, value: Value) -> bool {
        matches!(self.op(value), Some((Op::Opaque(_), _)))
    }

    /// The operation that computes `value`, and its operands.
    pub fn op(&self, value: Value) -> Option<(Op, &[Value])> {
        match self.def(value) {
            Def::Op(op, operands) => Some((*op, operands)),
            _ => None,
        }
    }
}
