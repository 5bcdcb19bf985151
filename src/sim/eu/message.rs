//! What a `send` asks for, read from its descriptors.

use super::atomic::Atomic;
use super::instruction::Send;
use super::operand::Footprint;
use super::registers::{GENERAL_REGISTERS, REGISTER_BYTES};
use super::scoreboard::Unit;
use crate::sim::Part;
use crate::sim::bits::{Fields, low_bits};
use crate::sim::violation::{Checked, reject, require};

const GATEWAY: u32 = 3;
const SPAWNER: u32 = 7;
const CONSTANT_CACHE: u32 = 9;
const DATA_PORT_0: u32 = 10;
const DATA_PORT_1: u32 = 12;

const GATEWAY_BARRIER: u32 = 4;
/// A thread's last message must come from here up, as the next thread may be loaded below.
const FIRST_END_OF_THREAD_REGISTER: usize = 112;

/// The memory that a message addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// By 64-bit address.
    Flat,
    /// By 32-bit offset from the general state base.
    General,
    Local,
    /// Through this entry of the binding table.
    Surface(u32),
}

/// A message with one address per lane.
#[derive(Clone, Copy, Debug)]
pub struct Scattered {
    pub lanes: usize,
    /// The bytes of one element, and which of the consecutive elements at an address are moved.
    pub bytes: usize,
    pub elements: u32,
    pub alignment: u64,
    /// The bytes that one step of an address stands for.
    pub scale: u64,
    /// Whether a header holds a mask of lanes, or else an offset.
    pub untyped: bool,
}

/// A message that moves consecutive bytes.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub bytes: usize,
    /// Where the data starts in its first register.
    pub skip: usize,
    pub alignment: u64,
    pub scale: u64,
    /// For a scratch message, the offset into the thread's slot.
    pub scratch_offset: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Message {
    Gather(Space, Scattered),
    Scatter(Space, Scattered),
    Atomic { space: Space, shape: Scattered, operation: Atomic, returns: bool },
    ReadBlock(Space, Block),
    WriteBlock(Space, Block),
    Fence { local: bool, replies: bool },
    Barrier,
    EndOfThread,
}

/// A message, with the registers that it travels in.
pub struct Envelope {
    pub message: Message,
    pub unit: Unit,
    pub header: bool,
    /// The first register and the length of each part of the payload.
    pub payload: [(usize, usize); 2],
    pub reply: (usize, usize),
}

impl Space {
    pub fn address_bytes(self) -> usize {
        if self == Self::Flat { 8 } else { 4 }
    }

    fn of(descriptor: u32) -> Checked<Self> {
        Ok(match descriptor.field(7, 0) {
            index @ 0..240 => Self::Surface(index),
            253 | 255 => Self::General,
            254 => Self::Local,
            index => reject!("surface {index} is reserved or not modelled"),
        })
    }

    fn flat(descriptor: u32) -> Checked<Self> {
        require!(Self::of(descriptor)? == Self::General, "an A64 message must be stateless");
        Ok(Self::Flat)
    }
}

impl Scattered {
    /// `count` naturally aligned elements for each lane.
    fn new(simd16: bool, bytes: usize, count: u32) -> Self {
        let (lanes, elements) = (if simd16 { 16 } else { 8 }, low_bits(count));
        Self { lanes, bytes, elements, alignment: bytes as u64, scale: 1, untyped: false }
    }

    fn unaligned(simd16: bool, log_bytes: u32) -> Self {
        Self { alignment: 1, ..Self::new(simd16, 1 << log_bytes, 1) }
    }

    fn untyped(descriptor: u32) -> Checked<Self> {
        let (mode, elements) = (descriptor.field(13, 12), !descriptor.field(11, 8) & 0xf);
        require!(mode == 1 || mode == 2, "only SIMD8 and SIMD16 messages are modelled");
        require!(elements != 0, "every channel of the message is disabled");
        Ok(Self { elements, untyped: true, ..Self::new(mode == 1, 4, 0) })
    }

    fn flat(descriptor: u32) -> Checked<Self> {
        let (simd16, log_count) = (descriptor.bit(12), descriptor.field(11, 10));
        Ok(match descriptor.field(9, 8) {
            0 => Self::unaligned(simd16, log_count),
            kind @ (1 | 2) => Self::new(simd16, 4 * kind as usize, 1 << log_count),
            _ => reject!("the element size is reserved"),
        })
    }

    /// The bytes that each lane's element takes in a register.
    pub fn slot_bytes(&self) -> usize {
        self.bytes.max(4)
    }

    fn data_registers(&self) -> usize {
        self.elements.count_ones() as usize * self.lanes * self.slot_bytes() / REGISTER_BYTES
    }
}

impl Block {
    fn new(bytes: usize, alignment: u64, scale: u64) -> Self {
        Self { bytes, skip: 0, alignment, scale, scratch_offset: None }
    }

    fn owords(descriptor: u32, alignment: u64, scale: u64) -> Checked<Self> {
        Ok(match descriptor.field(10, 8) as usize {
            half @ (0 | 1) => Self { skip: 16 * half, ..Self::new(16, alignment, scale) },
            size @ 2..=4 => Self::new(8 << size, alignment, scale),
            _ => reject!("the block size is reserved"),
        })
    }

    fn flat(descriptor: u32, write: bool) -> Checked<Self> {
        match (descriptor.field(12, 11), descriptor.field(10, 8)) {
            (1, _) if !write => Self::owords(descriptor, 4, 1),
            (0 | 1, _) => Self::owords(descriptor, 16, 1),
            (3, size @ 0..=3) => Ok(Self::new(REGISTER_BYTES << size, 32, 1)),
            _ => reject!("the block size is reserved"),
        }
    }

    fn registers(&self) -> usize {
        self.bytes.div_ceil(REGISTER_BYTES)
    }
}

fn transfer(write: bool, space: Space, shape: Scattered) -> Message {
    if write { Message::Scatter(space, shape) } else { Message::Gather(space, shape) }
}

fn block(write: bool, space: Space, block: Block) -> Message {
    if write { Message::WriteBlock(space, block) } else { Message::ReadBlock(space, block) }
}

fn data_port_0(descriptor: u32) -> Checked<Message> {
    if descriptor.bit(18) {
        let scratch_offset = Some(u64::from(descriptor.field(11, 0)) * REGISTER_BYTES as u64);
        let shape = Block::new(REGISTER_BYTES << descriptor.field(13, 12), 32, 1);
        return Ok(block(descriptor.bit(17), Space::General, Block { scratch_offset, ..shape }));
    }
    let (space, simd16, size) =
        (Space::of(descriptor)?, descriptor.bit(8), descriptor.field(11, 10));
    let kind = descriptor.field(17, 14);
    let write = kind >= 8;
    Ok(match kind {
        0 | 8 => block(write, space, Block::owords(descriptor, 16, 16)?),
        1 => block(write, space, Block::owords(descriptor, 4, 1)?),
        3 | 11 => {
            require!(descriptor.bit(9) && size == 0, "this dword scattered form is not modelled");
            require!(space != Space::Local, "dword scattered messages cannot reach local memory");
            transfer(write, space, Scattered { scale: 4, ..Scattered::new(simd16, 4, 1) })
        }
        4 | 12 if size < 3 => transfer(write, space, Scattered::unaligned(simd16, size)),
        7 => Message::Fence { local: space == Space::Local, replies: descriptor.bit(13) },
        _ => reject!("the message is reserved or not modelled"),
    })
}

fn data_port_1(descriptor: u32) -> Checked<Message> {
    let kind = descriptor.field(18, 14);
    let flat = matches!(kind, 0x10..=0x1a | 0x1d);
    let space = if flat { Space::flat(descriptor)? } else { Space::of(descriptor)? };
    let atomic = |operation| {
        // The bit that means SIMD8 elsewhere means 64-bit data in an A64 message.
        let (simd16, wide) = (!flat && !descriptor.bit(12), flat && descriptor.bit(12));
        let shape =
            Scattered { untyped: true, ..Scattered::new(simd16, if wide { 8 } else { 4 }, 1) };
        Message::Atomic { space, shape, operation, returns: descriptor.bit(13) }
    };
    let operation = descriptor.field(11, 8);
    Ok(match kind {
        0x01 | 0x11 => Message::Gather(space, Scattered::untyped(descriptor)?),
        0x09 | 0x19 => {
            let shape = Scattered::untyped(descriptor)?;
            require!((shape.elements + 1).is_power_of_two(), "a write's channels must start at x");
            Message::Scatter(space, shape)
        }
        0x10 | 0x1a => transfer(kind == 0x1a, space, Scattered::flat(descriptor)?),
        0x14 | 0x15 => block(kind == 0x15, space, Block::flat(descriptor, kind == 0x15)?),
        0x02 | 0x12 => atomic(Atomic::integer(operation)?),
        0x1b | 0x1d => atomic(Atomic::float(operation)?),
        _ => reject!("the message is reserved or not modelled"),
    })
}

impl Message {
    fn decode(target: u32, descriptor: u32) -> Checked<Self> {
        Ok(match target {
            DATA_PORT_0 => data_port_0(descriptor)?,
            DATA_PORT_1 => data_port_1(descriptor)?,
            CONSTANT_CACHE if matches!(descriptor.field(18, 14), 0 | 1 | 3) => {
                data_port_0(descriptor)?
            }
            GATEWAY if descriptor.field(2, 0) == GATEWAY_BARRIER => Self::Barrier,
            SPAWNER if !descriptor.bit(0) => Self::EndOfThread,
            _ => reject!("this message to shared function {target} is not modelled"),
        })
    }

    fn space(&self) -> Option<Space> {
        match *self {
            Self::Gather(space, _) | Self::Scatter(space, _) | Self::Atomic { space, .. } => {
                Some(space)
            }
            Self::ReadBlock(space, _) | Self::WriteBlock(space, _) => Some(space),
            Self::Fence { local: true, .. } => Some(Space::Local),
            _ => None,
        }
    }

    /// The registers that it sends and gets back, given whether it has a header.
    fn lengths(&self, header: bool, lanes: usize) -> Checked<(usize, usize)> {
        let addresses = |space: Space, shape: Scattered| {
            require!(!header || space != Space::Flat, "this message takes no header");
            require!(lanes <= shape.lanes, "the execution size is above the message's");
            Checked::Ok(usize::from(header) + shape.lanes * space.address_bytes() / REGISTER_BYTES)
        };
        Ok(match *self {
            Self::Gather(space, shape) => (addresses(space, shape)?, shape.data_registers()),
            Self::Scatter(space, shape) => (addresses(space, shape)? + shape.data_registers(), 0),
            Self::Atomic { space, shape, operation, returns } => {
                let data = shape.data_registers();
                (
                    addresses(space, shape)? + operation.operands() * data,
                    usize::from(returns) * data,
                )
            }
            Self::Barrier | Self::EndOfThread => (1, 0),
            _ if !header => reject!("this message needs a header"),
            Self::ReadBlock(_, block) => (1, block.registers()),
            Self::WriteBlock(_, block) => (1 + block.registers(), 0),
            Self::Fence { replies, .. } => (1, replies.into()),
        })
    }
}

impl Envelope {
    /// Decodes and checks a `send` of `lanes` lanes.
    pub fn open(part: Part, send: &Send, lanes: usize, descriptors: [u32; 2]) -> Checked<Self> {
        Self::decode(part, send, lanes, descriptors)
            .map_err(|violation| violation.at(format_args!("descriptor {:#010x}", descriptors[0])))
    }

    fn decode(part: Part, send: &Send, lanes: usize, [plain, extended]: [u32; 2]) -> Checked<Self> {
        let target = send.target.unwrap_or(extended.field(3, 0));
        let message = Message::decode(target, plain)?;
        let range = |first: Option<usize>, length: u32| {
            require!(first.is_some() || length == 0, "a null operand has a length");
            let (first, length) = (first.unwrap_or(0), length as usize);
            require!(first + length <= GENERAL_REGISTERS, "an operand runs past r127");
            Checked::Ok((first, length))
        };
        let local = message.space() == Some(Space::Local);
        require!(
            !local || target != CONSTANT_CACHE,
            "the constant cache cannot reach local memory"
        );
        if local && let Message::ReadBlock(_, block) | Message::WriteBlock(_, block) = message {
            require!(part.is_gen12(), "block messages cannot reach local memory on Gen9");
            require!(block.alignment == 16, "local memory has no unaligned block read");
        }
        let envelope = Self {
            message,
            unit: if local { Unit::LocalMemory } else { Unit::SharedFunction(target) },
            header: plain.bit(19),
            payload: [
                range(send.sources[0], plain.field(28, 25))?,
                range(send.sources[1], extended.field(10, 6))?,
            ],
            reply: range(send.destination, plain.field(24, 20))?,
        };
        envelope.check(send, lanes)?;
        Ok(envelope)
    }

    fn check(&self, send: &Send, lanes: usize) -> Checked {
        let [first, second] = self.payload;
        let (sent, returned) = self.message.lengths(self.header, lanes)?;
        let right = first.1 > 0 && (first.1 + second.1, self.reply.1) == (sent, returned);
        require!(right, "the message must send {sent} registers and get {returned} back");
        let [one, other] = self.reads();
        require!(one.overlap(&other).is_none(), "the two halves of a split send overlap");
        let last = self.reply.0 + self.reply.1 == GENERAL_REGISTERS;
        require!(
            !last || one.overlap(&self.writes()).is_none(),
            "a reply in r127 overlaps its source"
        );
        let ends = matches!(self.message, Message::EndOfThread);
        require!(ends == send.ends_thread, "EOT goes with a message to the thread spawner");
        require!(
            !ends || first.0 >= FIRST_END_OF_THREAD_REGISTER,
            "end of thread must send r112 or above"
        );
        Ok(())
    }

    pub fn reads(&self) -> [Footprint; 2] {
        self.payload.map(|(first, length)| Footprint::whole(first, length))
    }

    pub fn writes(&self) -> Footprint {
        Footprint::whole(self.reply.0, self.reply.1)
    }

    /// Where byte `index` of the payload is in the register array.
    #[inline(always)]
    pub fn payload_at(&self, index: usize) -> usize {
        let [(first, length), (second, _)] = self.payload;
        match index.checked_sub(length * REGISTER_BYTES) {
            None => first * REGISTER_BYTES + index,
            Some(rest) => second * REGISTER_BYTES + rest,
        }
    }
}
