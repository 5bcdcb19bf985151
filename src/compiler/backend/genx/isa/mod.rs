//! The part of the Gen9 and Gen12LP instruction sets that the compiler uses.
//!
//! One [`Inst`] type serves from selection to encoding: registers start [virtual](File::Virtual)
//! and [pseudo instructions](Pseudo) are gone before the encoder runs.

mod decode;
mod encode;
mod fields;
mod inst;
mod message;
mod operand;
mod print;

pub use decode::decode;
pub use encode::encode;
pub use inst::*;
pub use message::*;
pub use operand::*;
pub use print::listing;

/// The bytes in a general register.
pub const REG_BYTES: u32 = 32;
/// The general registers of a thread.
pub const REG_COUNT: u32 = 128;
/// The bytes in an instruction. We never compact them.
pub const INST_BYTES: usize = 16;

/// A hardware generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    Gen9,
    Gen12,
}
