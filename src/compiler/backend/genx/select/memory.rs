//! Accesses with an address for each lane, or one for the thread.
//!
//! Lowering leaves dwords, one byte or word, or one atomic of 4 or 8 bytes.

use smallvec::SmallVec;

use super::Selector;
use super::emit::Emitter;
use super::flags::Test;
use super::source::{HALF_LANES, Span, Src};
use crate::binary::genx::isa::*;
use crate::compiler::backend::genx::lower::MAX_DWORDS;
use crate::compiler::backend::genx::program::{Role, VRegInfo};
use crate::compiler::lanes::{Access, AccessKind, Combine, RegionId, Type, Value};

/// The most lanes in a flat atomic message.
const FLAT_ATOMIC_LANES: u32 = 8;

pub type Sources = SmallVec<[Src; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Consecutive dwords.
    Dwords(Direction, u32),
    /// One or two bytes.
    Bytes(Direction, u32),
    /// On elements of this type, with or without the old value in reply.
    Atomic(Atomic, Ty, bool),
}

impl Action {
    fn message(self, surface: Surface, lanes: u32) -> Message {
        match self {
            Self::Dwords(direction, count) => Message::dwords(direction, surface, lanes, count),
            Self::Bytes(direction, count) => Message::bytes(direction, surface, lanes, count),
            Self::Atomic(op, ty, reply) => Message::atomic(op, surface, lanes, ty.bytes(), reply),
        }
    }

    /// The number of values in the reply, and their type.
    fn reply(self) -> (u32, Ty) {
        match self {
            Self::Dwords(Direction::Read, count) => (count, Ty::D),
            Self::Bytes(Direction::Read, _) => (1, Ty::D),
            Self::Atomic(_, ty, reply) => (reply.into(), ty),
            _ => (0, Ty::D),
        }
    }
}

/// One access, in terms of registers.
pub struct Transfer {
    pub action: Action,
    pub surface: Surface,
    pub address: Src,
    pub data: Sources,
    /// The lanes that take part: [`Span::SCALAR`], or some or all halves.
    pub halves: SmallVec<[Span; 4]>,
    pub guard: Option<Test>,
    /// The reply must be zero where the guard fails.
    pub zeroes: bool,
}

impl Emitter {
    /// `fields`, one after another, for the lanes of `span`.
    fn payload(&mut self, span: Span, fields: &[Src]) -> Operand {
        match (fields, span) {
            ([], _) => Operand::None,
            (&[field], Span::SCALAR) => self.header(field, 0).into(),
            (&[field], _) => self.broadcast(field).at(span),
            _ => {
                let bytes = fields[0].ty().bytes() * span.lanes.max(8);
                let per_lane = span != Span::SCALAR;
                let reg = self.reg(
                    Ty::D,
                    VRegInfo { bytes: bytes * fields.len() as u32, role: Role::Payload, per_lane },
                );
                (0..).zip(fields).for_each(|(index, &field)| {
                    self.copy(span, reg.skip_bytes(index * bytes), field)
                });
                reg.into()
            }
        }
    }

    /// Sends the messages of a transfer, and gives the values in their replies.
    pub fn transfer(&mut self, transfer: &Transfer) -> Sources {
        let (count, ty) = transfer.action.reply();
        let is_scalar = transfer.halves[0] == Span::SCALAR;
        let bytes = ty.bytes() * transfer.halves[0].lanes.max(8);
        let mut replies = SmallVec::<[Reg; 2]>::new();
        for &half in &transfer.halves {
            let info =
                VRegInfo { bytes: count * bytes, role: Role::Temporary, per_lane: !is_scalar };
            let reply = if count > 0 { self.reg(ty, info) } else { Reg::NULL };
            if transfer.zeroes {
                for (index, piece) in (0..count)
                    .flat_map(|index| (0..ty.bytes() / 4).map(move |piece| (index, piece)))
                {
                    self.copy(half, reply.skip_bytes(index * bytes).piece(Ty::D, piece), Src::ZERO);
                }
            }
            let is_narrow =
                matches!((transfer.action, transfer.surface), (Action::Atomic(..), Surface::Flat));
            let lanes = half.lanes.min(if is_narrow { FLAT_ATOMIC_LANES } else { HALF_LANES });
            for skipped in (0..half.lanes).step_by(lanes as usize) {
                let reply = if count > 0 { reply.skip(skipped) } else { reply };
                self.send(transfer, Span { first: half.first + skipped, lanes }, reply);
            }
            replies.push(reply);
        }
        let replies = match is_scalar {
            true => Src::Scalar(replies[0].lane(0)),
            false => Src::Lanes([replies[0], replies[replies.len() - 1]]),
        };
        (0..count).map(|index| replies.map(|reg| reg.skip_bytes(index * bytes))).collect()
    }

    fn send(&mut self, transfer: &Transfer, span: Span, reply: Reg) {
        let address = self.payload(span, &[transfer.address]);
        let mut data = self.payload(span, &transfer.data);
        // The two payloads of a send may not overlap.
        if let (Operand::Reg(first), Operand::Reg(second)) = (address, data)
            && (first.file, first.offset) == (second.file, second.offset)
        {
            data = self.whole(Ty::D, second.ty.bytes() * span.lanes.max(8)).into();
            self.copy(span, data.reg().unwrap_or(Reg::NULL), transfer.data[0]);
        }
        let send = span.inst(
            Opcode::Send(transfer.action.message(transfer.surface, span.lanes)),
            reply,
            &[],
        );
        let send = Inst { src: [address, data, Operand::None], ..send };
        self.push(transfer.guard.map_or(send, |guard| guard.guard(send)));
    }
}

fn atomic(combine: Combine) -> Atomic {
    match combine {
        Combine::Add => Atomic::Add,
        Combine::Min => Atomic::Min,
        Combine::Max => Atomic::Max,
        Combine::MinUnsigned => Atomic::MinUnsigned,
        Combine::MaxUnsigned => Atomic::MaxUnsigned,
        Combine::And => Atomic::And,
        Combine::Or => Atomic::Or,
        Combine::Xor => Atomic::Xor,
    }
}

impl Selector<'_> {
    pub(super) fn access(&mut self, access: &Access) {
        if access.writes() || access.volatile {
            return self.block_store(access).unwrap_or_else(|| self.scattered(access));
        }
        let (pieces, mut loaded) = (self.used_pieces(access), Vec::new());
        for piece in &pieces {
            self.block_load(piece, access, &pieces, &mut loaded)
                .unwrap_or_else(|| self.scattered(piece));
        }
    }

    /// The elements of a load that are used, in runs that one message can gather.
    fn used_pieces(&self, load: &Access) -> Vec<Access> {
        let mut pieces: Vec<Access> = Vec::new();
        let used =
            (0..load.count()).filter(|&position| self.analysis.is_used(load.results[position]));
        for next in used.map(|position| load.element(position)) {
            match pieces.last_mut() {
                Some(last)
                    if last.count() < MAX_DWORDS
                        && last.displacement + last.bytes() as i32 == next.displacement =>
                {
                    last.results.extend(next.results)
                }
                _ => pieces.push(next),
            }
        }
        pieces
    }

    fn scattered(&mut self, access: &Access) {
        let surface = self.surface(access);
        let is_global = matches!(surface, Surface::Bound(_) | Surface::Flat);
        let polls = access.region == RegionId::STATUS && access.volatile && !access.writes();
        if access.volatile && !access.writes() && is_global && !polls && self.out.is_gen12() {
            self.fence();
        }
        let address = self.address(access, surface);
        let mut data: Sources = access.data.iter().map(|&value| self.element(value)).collect();
        let action = self.action(access, polls, &mut data);

        let is_scalar = match access.kind {
            AccessKind::Load => self.analysis.is_scalar(access.results[0]),
            AccessKind::Store => address.is_scalar() && data.iter().all(|value| value.is_scalar()),
            _ => false,
        };
        let mut halves = self.out.spans(is_scalar);
        if self.halves_load_alike(access, surface) {
            halves.truncate(1);
        }
        let guard = match is_scalar {
            true => self.any_lane(access.mask),
            false => (access.mask != Value::TRUE).then(|| self.test(access.mask, false)),
        };
        let zeroes = access.mask != Value::TRUE;
        let replies =
            self.out.transfer(&Transfer { action, surface, address, data, halves, guard, zeroes });
        for (&result, reply) in access.results.iter().zip(replies) {
            self.receive(result, reply, access.width);
        }
    }

    /// A value as memory holds it.
    fn element(&mut self, value: Value) -> Src {
        let halves = self.pair(value);
        if self.kernel.ty(value) == Type::I64 { self.out.interleave(halves) } else { halves[0] }
    }

    fn receive(&mut self, result: Value, reply: Src, width: u32) {
        let value = match width {
            // The rest of the dword is undefined.
            1 => self.out.dword(reply.piece(Ty::Ub, 0)),
            2 => self.out.dword(reply.piece(Ty::Uw, 0)),
            4 => reply,
            _ => {
                let halves = self.out.separate(reply);
                return self.set_pair(result, halves);
            }
        };
        self.set(result, value);
    }

    fn action(&self, access: &Access, polls: bool, data: &mut Sources) -> Action {
        let direction = if access.writes() { Direction::Write } else { Direction::Read };
        let op = match (access.kind, data.first().and_then(|value| value.bits())) {
            // Only an atomic is sure to see what the host has written.
            (AccessKind::Load, _) if polls => {
                data.push(Src::ZERO);
                Atomic::Or
            }
            (AccessKind::Load | AccessKind::Store, _) if access.width < 4 => {
                return Action::Bytes(direction, access.width);
            }
            (AccessKind::Load | AccessKind::Store, _) => {
                return Action::Dwords(direction, access.count() as u32);
            }
            (AccessKind::Atomic(Combine::Add), Some(1)) => Atomic::Increment,
            (AccessKind::Atomic(Combine::Add), Some(u32::MAX)) => Atomic::Decrement,
            (AccessKind::Atomic(combine), _) => atomic(combine),
            (AccessKind::Exchange, _) => Atomic::Exchange,
            (AccessKind::CompareExchange, _) => Atomic::CompareExchange,
        };
        data.truncate(op.operands() as usize);
        Action::Atomic(
            op,
            if access.width == 8 { Ty::Q } else { Ty::D },
            !access.results.is_empty(),
        )
    }

    /// Whether the second half would load just what the first does.
    fn halves_load_alike(&mut self, access: &Access, surface: Surface) -> bool {
        !access.writes()
            && surface != Surface::Scratch
            && self.control.has_all_lanes
            && self.analysis.is_scalar(access.mask)
            && self.linear(access.index).is_some_and(|index| index.half_stride == 0)
    }
}
