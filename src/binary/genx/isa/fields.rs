//! Where each field lies in an instruction's 128 bits, and the numbers that stand in them.

use super::{BranchKind, Condition, File, Generation, Math, Opcode, SyncKind, Ty, Unit, Vote};

/// A run of bits: the highest and the lowest.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub u32, pub u32);

const fn bit(position: u32) -> Field {
    Field(position, position)
}

impl Field {
    pub const fn width(self) -> u32 {
        self.0 - self.1 + 1
    }

    pub const fn max(self) -> u32 {
        u32::MAX >> (32 - self.width())
    }
}

/// The fields of one register operand.
pub struct OperandFields {
    pub file: Field,
    pub ty: Field,
    pub number: Field,
    pub byte: Field,
    pub horizontal: Field,
}

pub struct SourceFields {
    pub operand: OperandFields,
    pub vertical: Field,
    pub width: Field,
    pub negate: Field,
    pub abs: Field,
    /// The field, and its value, that say that the source is an immediate.
    pub immediate: (Field, u32),
}

/// The fields that both generations have.
pub struct Layout {
    pub lanes: Field,
    /// The first lane, in eights.
    pub quarter: Field,
    pub no_mask: Field,
    pub vote: Field,
    pub invert: Field,
    pub flag: Field,
    /// Also the function of `math` and `sync`, and the unit of `send`.
    pub condition: Field,
    /// Also the branch control of `else`.
    pub write_accumulator: Field,
    pub end_of_thread: Field,
    pub dst: OperandFields,
    pub src: [SourceFields; 2],
    /// A send's descriptor, from its lowest bits up.
    pub descriptor: &'static [Field],
    pub data_regs: Field,
    /// The file and number of a send's destination, address and data. Gen9's `send` lacks the last.
    pub payloads: [(Field, Field); 3],
    /// Register numbers of a three-source instruction: the destination, then the sources.
    pub ternary_number: [Field; 4],
    pub ternary_negate: [Field; 3],
    pub ternary_abs: [Field; 3],
}

pub const OPCODE: Field = Field(6, 0);
pub const COMPACTED: Field = bit(29);
pub const IMMEDIATE: Field = Field(127, 96);
pub const JUMP: Field = Field(127, 96);
pub const JOIN: Field = Field(95, 64);

const fn operand(fields: [Field; 5]) -> OperandFields {
    let [file, ty, number, byte, horizontal] = fields;
    OperandFields { file, ty, number, byte, horizontal }
}

const GEN9: Layout = Layout {
    lanes: Field(23, 21),
    quarter: Field(13, 12),
    no_mask: bit(34),
    vote: Field(19, 16),
    invert: bit(20),
    flag: Field(33, 32),
    condition: Field(27, 24),
    write_accumulator: bit(28),
    end_of_thread: bit(127),
    dst: operand([bit(35), Field(40, 37), Field(60, 53), Field(52, 48), Field(62, 61)]),
    src: [
        SourceFields {
            operand: operand([bit(41), Field(46, 43), Field(76, 69), Field(68, 64), Field(81, 80)]),
            vertical: Field(88, 85),
            width: Field(84, 82),
            negate: bit(78),
            abs: bit(77),
            immediate: (Field(42, 41), 3),
        },
        SourceFields {
            operand: operand([
                bit(89),
                Field(94, 91),
                Field(108, 101),
                Field(100, 96),
                Field(113, 112),
            ]),
            vertical: Field(120, 117),
            width: Field(116, 114),
            negate: bit(110),
            abs: bit(109),
            immediate: (Field(90, 89), 3),
        },
    ],
    descriptor: &[Field(126, 96)],
    data_regs: Field(67, 64),
    payloads: [(bit(35), Field(60, 53)), (bit(41), Field(76, 69)), (bit(36), Field(51, 44))],
    ternary_number: [Field(63, 56), Field(83, 76), Field(104, 97), Field(125, 118)],
    ternary_negate: [bit(38), bit(40), bit(42)],
    ternary_abs: [bit(37), bit(39), bit(41)],
};

const GEN12: Layout = Layout {
    lanes: Field(18, 16),
    quarter: Field(21, 20),
    no_mask: bit(31),
    vote: Field(27, 24),
    invert: bit(28),
    flag: Field(23, 22),
    condition: Field(95, 92),
    write_accumulator: bit(33),
    end_of_thread: bit(34),
    dst: operand([bit(50), Field(39, 36), Field(63, 56), Field(55, 51), Field(49, 48)]),
    src: [
        SourceFields {
            operand: operand([bit(66), Field(43, 40), Field(79, 72), Field(71, 67), Field(65, 64)]),
            vertical: Field(87, 84),
            width: Field(83, 81),
            negate: bit(45),
            abs: bit(44),
            immediate: (bit(46), 1),
        },
        SourceFields {
            operand: operand([
                bit(98),
                Field(91, 88),
                Field(111, 104),
                Field(103, 99),
                Field(97, 96),
            ]),
            vertical: Field(119, 116),
            width: Field(115, 113),
            negate: bit(121),
            abs: bit(120),
            immediate: (bit(47), 1),
        },
    ],
    descriptor: &[Field(91, 81), Field(121, 113), Field(55, 51), Field(71, 67), Field(123, 122)],
    data_regs: Field(103, 99),
    payloads: [(bit(50), Field(63, 56)), (bit(66), Field(79, 72)), (bit(98), Field(111, 104))],
    ternary_number: [Field(63, 56), Field(79, 72), Field(111, 104), Field(127, 120)],
    ternary_negate: [bit(45), bit(87), bit(85)],
    ternary_abs: [bit(44), bit(86), bit(84)],
};

/// What only Gen9 has. Its three-source instructions use the align16 form.
pub mod gen9 {
    use super::{Field, Ty, bit};

    pub const SPLIT_SEND: u32 = 0x33;
    pub const ALIGN16: Field = bit(8);
    pub const THREAD_SWITCH: Field = bit(15);
    /// The number of the architecture register that is the instruction pointer.
    pub const IP: u32 = 0xA0;
    pub const WRITE_MASK: Field = Field(52, 49);
    pub const TERNARY_TYPE: [Field; 2] = [Field(48, 46), Field(45, 43)];
    pub const TERNARY_TYPES: &[(Ty, u32)] = &[(Ty::F, 0), (Ty::Df, 3)];
    pub const TERNARY_DWORD: [Field; 4] =
        [Field(55, 53), Field(75, 73), Field(96, 94), Field(117, 115)];
    pub const REPLICATE: [Field; 3] = [bit(64), bit(85), bit(106)];
    pub const SWIZZLE: [Field; 3] = [Field(72, 65), Field(93, 86), Field(114, 107)];
    pub const SWIZZLE_XYZW: u32 = 0xE4;
}

/// What only Gen12 has.
pub mod gen12 {
    use super::{Field, OperandFields, bit, operand};

    pub const WAITS: Field = Field(15, 8);
    pub const AWAIT_RESULT: u32 = 0x20;
    pub const AWAIT_SOURCES: u32 = 0x30;
    pub const SET: u32 = 0x40;
    pub const DISTANCE_AND_TOKEN: u32 = 0x80;

    /// The highest bit of every type in a three-source instruction.
    pub const TERNARY_FLOAT: Field = bit(39);
    pub const TERNARY: [OperandFields; 4] = [
        operand([bit(50), Field(38, 36), Field(63, 56), Field(55, 51), bit(48)]),
        operand([bit(66), Field(42, 40), Field(79, 72), Field(71, 67), Field(65, 64)]),
        operand([bit(98), Field(90, 88), Field(111, 104), Field(103, 99), Field(97, 96)]),
        operand([bit(114), Field(82, 80), Field(127, 120), Field(119, 115), Field(113, 112)]),
    ];
    /// The vertical strides of the first two sources, from the low bit up.
    pub const TERNARY_VERTICAL: [[Field; 2]; 2] = [[bit(35), bit(43)], [bit(83), bit(91)]];
    pub const TERNARY_IS_IMMEDIATE: Field = bit(47);
    pub const TERNARY_IMMEDIATE: Field = Field(127, 112);
}

pub const fn layout(generation: Generation) -> &'static Layout {
    match generation {
        Generation::Gen9 => &GEN9,
        Generation::Gen12 => &GEN12,
    }
}

/// Something with a name in assembly and a number on Gen9 and on Gen12.
pub struct Entry<T> {
    pub item: T,
    pub name: &'static str,
    codes: [Option<u32>; 2],
}

const fn both<T>(item: T, name: &'static str, gen9: u32, gen12: u32) -> Entry<T> {
    Entry { item, name, codes: [Some(gen9), Some(gen12)] }
}

const fn same<T>(item: T, name: &'static str, code: u32) -> Entry<T> {
    both(item, name, code, code)
}

const fn only<T>(generation: Generation, item: T, name: &'static str, code: u32) -> Entry<T> {
    let mut codes = [None; 2];
    codes[generation as usize] = Some(code);
    Entry { item, name, codes }
}

pub struct Table<T: 'static>(&'static [Entry<T>]);

impl<T: Copy + PartialEq> Table<T> {
    fn entry(&self, item: T) -> Option<&Entry<T>> {
        self.0.iter().find(|entry| entry.item == item)
    }

    pub fn code(&self, item: T, generation: Generation) -> Option<u32> {
        self.entry(item)?.codes[generation as usize]
    }

    pub fn name(&self, item: T) -> &'static str {
        self.entry(item).map_or("?", |entry| entry.name)
    }

    pub fn item(&self, code: u32, generation: Generation) -> Option<T> {
        let matches = |entry: &&Entry<T>| entry.codes[generation as usize] == Some(code);
        self.0.iter().find(matches).map(|entry| entry.item)
    }
}

pub const SYNC: u32 = 0x01;
pub const SEND: u32 = 0x31;
pub const MATH: u32 = 0x38;

pub const OPCODES: Table<Opcode> = Table(&[
    both(Opcode::Mov, "mov", 0x01, 0x61),
    same(Opcode::Add, "add", 0x40),
    same(Opcode::Mul, "mul", 0x41),
    same(Opcode::Mad, "mad", 0x5B),
    both(Opcode::Sel, "sel", 0x02, 0x62),
    both(Opcode::Not, "not", 0x04, 0x64),
    both(Opcode::And, "and", 0x05, 0x65),
    both(Opcode::Or, "or", 0x06, 0x66),
    both(Opcode::Xor, "xor", 0x07, 0x67),
    both(Opcode::Shr, "shr", 0x08, 0x68),
    both(Opcode::Shl, "shl", 0x09, 0x69),
    both(Opcode::Asr, "asr", 0x0C, 0x6C),
    only(Generation::Gen12, Opcode::Rol, "rol", 0x6F),
    both(Opcode::Cmp, "cmp", 0x10, 0x70),
    only(Generation::Gen12, Opcode::Csel, "csel", 0x72),
    only(Generation::Gen12, Opcode::Dp4a, "dp4a", 0x58),
    same(Opcode::Rndu, "rndu", 0x44),
    same(Opcode::Rndd, "rndd", 0x45),
    same(Opcode::Rnde, "rnde", 0x46),
    same(Opcode::Rndz, "rndz", 0x47),
    same(Opcode::Mach, "mach", 0x49),
    same(Opcode::Lzd, "lzd", 0x4A),
    same(Opcode::Cbit, "cbit", 0x4D),
    both(Opcode::Nop, "nop", 0x7E, 0x60),
    only(Generation::Gen9, Opcode::Wait, "wait", 0x30),
]);

pub const BRANCHES: Table<BranchKind> = Table(&[
    only(Generation::Gen9, BranchKind::Jump, "jmpi", 0x20),
    same(BranchKind::If, "if", 0x22),
    same(BranchKind::Else, "else", 0x24),
    same(BranchKind::EndIf, "endif", 0x25),
    same(BranchKind::While, "while", 0x27),
    same(BranchKind::Break, "break", 0x28),
]);

pub const FUNCTIONS: Table<Math> = Table(&[
    same(Math::Inverse, "inv", 1),
    same(Math::Log2, "log", 2),
    same(Math::Exp2, "exp", 3),
    same(Math::Sqrt, "sqt", 4),
    same(Math::Rsqrt, "rsqt", 5),
    same(Math::Sin, "sin", 6),
    same(Math::Cos, "cos", 7),
    only(Generation::Gen9, Math::Divide, "fdiv", 9),
    same(Math::Quotient, "iqot", 12),
    same(Math::Remainder, "irem", 13),
]);

pub const SYNCS: Table<SyncKind> = Table(&[
    only(Generation::Gen12, SyncKind::Nop, "nop", 0),
    only(Generation::Gen12, SyncKind::AllRead, "allrd", 2),
    only(Generation::Gen12, SyncKind::AllWritten, "allwr", 3),
    only(Generation::Gen12, SyncKind::Barrier, "bar", 14),
]);

pub const UNITS: Table<Unit> = Table(&[
    same(Unit::Gateway, "gtwy", Unit::Gateway as u32),
    same(Unit::Spawner, "ts", Unit::Spawner as u32),
    same(Unit::Data0, "dc0", Unit::Data0 as u32),
    same(Unit::Data1, "dc1", Unit::Data1 as u32),
]);

pub const CONDITIONS: Table<Condition> = Table(&[
    same(Condition::Eq, "eq", 1),
    same(Condition::Ne, "ne", 2),
    same(Condition::Gt, "gt", 3),
    same(Condition::Ge, "ge", 4),
    same(Condition::Lt, "lt", 5),
    same(Condition::Le, "le", 6),
]);

pub const VOTES: Table<Vote> = Table(&[
    same(Vote::Own, "", 1),
    same(Vote::Any(8), ".any8h", 8),
    same(Vote::Any(16), ".any16h", 10),
    same(Vote::Any(32), ".any32h", 12),
]);

pub const TYPES: Table<Ty> = Table(&[
    both(Ty::Ud, "ud", 0, 2),
    both(Ty::D, "d", 1, 6),
    both(Ty::F, "f", 7, 10),
    both(Ty::Uw, "uw", 2, 1),
    both(Ty::W, "w", 3, 5),
    both(Ty::Ub, "ub", 4, 0),
    only(Generation::Gen9, Ty::Df, "df", 6),
    only(Generation::Gen9, Ty::Q, "q", 9),
]);

pub const IMMEDIATE_TYPES: Table<Ty> = Table(&[
    both(Ty::Ud, "ud", 0, 2),
    both(Ty::D, "d", 1, 6),
    both(Ty::F, "f", 7, 10),
    both(Ty::Uw, "uw", 2, 1),
    both(Ty::W, "w", 3, 5),
    both(Ty::V, "v", 6, 4),
]);

/// Architecture registers, by the number of the first of each kind.
pub const ARCHITECTURE: Table<File> = Table(&[
    same(File::Null, "null", 0x00),
    same(File::Accumulator, "acc", 0x20),
    same(File::Flag, "f", 0x30),
    same(File::Control, "cr", 0x80),
    same(File::Notification, "n", 0x90),
]);

/// The bytes in one register of a file.
pub const fn register_bytes(file: File) -> u32 {
    if matches!(file, File::Flag) { 4 } else { super::REG_BYTES }
}

/// Whether a branch names the place where lanes come back.
pub const fn has_join(kind: BranchKind) -> bool {
    matches!(kind, BranchKind::If | BranchKind::Else | BranchKind::Break)
}
