//! What an instruction must satisfy whatever its data. Hardware does not check these: it
//! computes something else. Execution relies on them to stay inside the register array.

use super::instruction::{Action, Alu, Combine, Instruction, Math, Op, Send};
use super::message::Envelope;
use super::operand::{Operand, Place, Region};
use super::registers::{GENERAL_BYTES, REGISTER_BYTES, Special};
use super::types::Type;
use crate::sim::Part;
use crate::sim::violation::{Checked, reject, require};

/// Applies every rule that concerns `instruction` alone.
pub fn check(part: Part, instruction: &Instruction) -> Checked {
    channels(instruction)?;
    if part.is_gen12() {
        token(instruction)?;
    }
    match &instruction.action {
        Action::Alu(alu) => {
            let lanes = instruction.lanes;
            generation(part, alu)?;
            types(alu)?;
            operation(alu, instruction)?;
            accumulator(part, alu, lanes)?;
            regions(alu, lanes)?;
            destination(alu, lanes)?;
            if part.is_gen12() {
                halves(alu, lanes)?;
                third_source(alu, lanes)?;
            }
            Ok(())
        }
        Action::Send(send) => message(part, send, instruction),
        _ => Ok(()),
    }
}

fn channels(instruction: &Instruction) -> Checked {
    let &Instruction { lanes, first_channel, flag_shift, predicate, .. } = instruction;
    let aligned = first_channel.is_multiple_of(lanes as u32);
    require!(aligned, "the first channel must be a multiple of the execution size");
    let group = match predicate.map(|predicate| predicate.combine) {
        Some(Combine::Horizontal(group)) => group,
        _ => 1,
    };
    let writes_flag = instruction.alu().is_some_and(Alu::writes_flag);
    let end = flag_shift + (first_channel + lanes as u32).next_multiple_of(group);
    require!(end <= 32 || !writes_flag && predicate.is_none(), "the flag bits run past bit 31");
    Ok(())
}

fn token(instruction: &Instruction) -> Checked {
    let takes_token = instruction.waits.takes.is_some();
    let ends_thread = matches!(instruction.action, Action::Send(Send { ends_thread: true, .. }));
    if ends_thread {
        require!(instruction.waits.distance == 1, "end of thread needs @1 (Wa_14013745556)");
    } else if instruction.is_unordered() {
        require!(takes_token, "send and math must take a scoreboard token");
    } else {
        require!(!takes_token, "only send and math may take a scoreboard token");
    }
    Ok(())
}

fn is_dword(operand: &Operand) -> bool {
    matches!(operand.ty, Type::D | Type::Ud)
}

/// What only one of the two generations has.
fn generation(part: Part, alu: &Alu) -> Checked {
    let [a, b, c] = &alu.sources;
    if !part.is_gen12() {
        require!(!matches!(alu.op, Op::Rol | Op::Ror), "Gen9 has no rotation");
        require!(alu.op != Op::Dp4a, "Gen9 has no dot product of bytes");
        let float_only = matches!(alu.op, Op::Mad | Op::Csel);
        require!(!float_only || a.ty.is_float(), "on Gen9 this operation takes floats only");
        return Ok(());
    }
    require!(alu.operands().all(|operand| operand.ty.bytes() < 8), "Gen12LP has no 64-bit types");
    let missing = alu.op.is_macro() || matches!(alu.op, Op::Math(Math::Fdiv | Math::Pow));
    require!(!missing, "Gen12LP lacks this operation");
    let later_sources = &alu.used_sources()[1..];
    require!(
        later_sources.iter().all(|it| it.ty.bytes() > 1),
        "only src0 may be a byte on Gen12LP"
    );
    let (left, right) = match alu.op {
        Op::Mul | Op::Mac => (a, b),
        Op::Mad => (b, c),
        _ => return Ok(()),
    };
    require!(!is_dword(left) || !is_dword(right), "Gen12LP cannot multiply a dword by a dword");
    let modified_factor = alu.op == Op::Mul && is_dword(left) && right.has_modifier();
    require!(!modified_factor, "the narrow factor of a dword takes no modifier");
    Ok(())
}

fn types(alu: &Alu) -> Checked {
    use Op::*;
    let (to, sources) = (alu.destination.ty, alu.used_sources());
    let float = sources[0].ty.is_float();
    for from in sources.iter().map(|source| source.ty) {
        require!(from.is_float() == float, "integer and float sources are mixed");
        let doubles = [from, sources[0].ty].map(|ty| ty == Type::Df);
        require!(doubles[0] == doubles[1], "double and narrower sources are mixed");
        let too_far = |wide: Type, narrow: Type| {
            wide.bytes() == 8 && (narrow.bytes() == 1 || narrow == Type::Hf)
        };
        let direct = !too_far(from, to) && !too_far(to, from);
        require!(direct, "64-bit types have no direct conversion to or from bytes or half");
    }
    match alu.op {
        Mov | Sel | Csel | Cmp | Add | Mul | Mac | Mad => {}
        Madm | Frc | Rndu | Rndd | Rnde | Rndz | Math(_) if !alu.op.is_integer_division() => {
            require!(float, "this operation takes floats only");
        }
        _ => require!(!float && !to.is_float(), "this operation takes integers only"),
    }
    let dwords_only = matches!(alu.op, Bfrev | Bfe | Bfi2 | Addc | Subb | Mach | Dp4a)
        || alu.op.is_integer_division();
    require!(!dwords_only || is_dword(&alu.destination), "this operation takes dwords only");
    let wide = sources.iter().any(|source| source.ty.bytes() == 8);
    let narrow_only = match alu.op {
        Mul | Mac => !float,
        Math(_) => !alu.op.is_macro(),
        op => matches!(op, Lzd | Fbh | Fbl | Cbit | Avg | Bfi1 | Csel),
    };
    require!(!(wide && narrow_only), "this operation takes no 64-bit source");
    Ok(())
}

fn operation(alu: &Alu, instruction: &Instruction) -> Checked {
    let ([a, b, _], sources) = (&alu.sources, alu.used_sources());
    let (conditional, predicated) = (alu.condition.is_some(), instruction.predicate.is_some());
    match alu.op {
        Op::Cmp | Op::Csel => require!(conditional, "a comparison needs a condition"),
        Op::Sel => require!(!(conditional && predicated), "sel takes a predicate or a condition"),
        Op::Mul if !a.ty.is_float() => {
            require!(is_dword(a) || !is_dword(b), "the dword factor must be src0");
        }
        Op::Math(_) => {
            let general = |it: &Operand| it.place == Place::General || it.is_immediate();
            require!(alu.operands().all(general), "math takes general registers only");
        }
        op if op.is_logic() => {
            require!(sources.iter().all(|it| !it.absolute), "logic takes no absolute modifier");
        }
        _ => {}
    }
    if alu.op.is_integer_division() {
        require!(instruction.lanes <= 8, "integer division is SIMD8 at most");
        require!(!a.has_modifier() && !b.has_modifier(), "integer division takes no modifier");
        let end = alu.destination.end(instruction.lanes) + REGISTER_BYTES;
        require!(
            alu.op != Op::Math(Math::Idiv) || end <= GENERAL_BYTES,
            "an operand runs past r127"
        );
    }
    Ok(())
}

fn accumulator(part: Part, alu: &Alu, lanes: usize) -> Checked {
    if matches!(alu.op, Op::Mach | Op::Addc | Op::Subb) {
        require!(lanes <= 8, "the accumulator holds eight dwords");
        // On Gen12, `mach` without the bit gives the low half of the product.
        let optional = alu.op == Op::Mach && part.is_gen12();
        require!(alu.writes_accumulator || optional, "this operation needs AccWrEn");
    }
    if alu.uses_implicit_accumulator() {
        extent(&alu.implicit_accumulator(), lanes)?;
    }
    let later_sources = &alu.used_sources()[1..];
    let allowed = part.is_gen12() || !later_sources.iter().any(Operand::is_accumulator);
    require!(allowed, "only src0 may be the accumulator on Gen9");
    Ok(())
}

fn regions(alu: &Alu, lanes: usize) -> Checked {
    let explicit = !alu.align16 && alu.op.source_count() < 3;
    for source in alu.used_sources().iter().filter(|_| explicit) {
        match source.place {
            Place::General | Place::Special(_) => {
                region_shape(source.region, lanes)?;
                rows(source, lanes)?;
            }
            Place::Indirect { per_row: false, .. } => region_shape(source.region, lanes)?,
            _ => {}
        }
    }
    for operand in alu.operands() {
        let fits = operand.place == Place::Null || operand.ty.bytes() * lanes <= 2 * REGISTER_BYTES;
        require!(fits, "an operand spans more than two registers");
        if operand.is_direct() {
            extent(operand, lanes)?;
        }
    }
    Ok(())
}

fn region_shape(Region { vertical, width, horizontal }: Region, lanes: usize) -> Checked {
    require!(width <= lanes, "the region's width is above the execution size");
    require!(width > 1 || horizontal == 0, "a region of width 1 needs horizontal stride 0");
    let one_row = width == lanes && (horizontal != 0 || lanes == 1);
    require!(!one_row || vertical == width * horizontal, "the vertical stride must span the row");
    require!(vertical + horizontal > 0 || width == 1, "a scalar region must be <0;1,0>");
    Ok(())
}

fn rows(source: &Operand, lanes: usize) -> Checked {
    let width = source.region.width;
    let register = |lane| source.at(lane) / REGISTER_BYTES;
    let whole = (0..lanes).step_by(width).all(|row| register(row) == register(row + width - 1));
    require!(whole, "a row of the region crosses a register");
    Ok(())
}

fn extent(operand: &Operand, lanes: usize) -> Checked {
    require!(operand.start.is_multiple_of(operand.ty.bytes()), "an operand is misaligned");
    require!(operand.registers(lanes) <= 2, "an operand spans more than two registers");
    let end = operand.end(lanes);
    match operand.place {
        Place::Special(special) => {
            require!(end <= special.at() + special.bytes(), "an operand runs past its register");
        }
        _ => require!(end <= GENERAL_BYTES, "an operand runs past r127"),
    }
    Ok(())
}

fn destination(alu: &Alu, lanes: usize) -> Checked {
    use Special::{ChannelEnable, Timestamp};
    let to = &alu.destination;
    match to.place {
        Place::Null => return Ok(()),
        Place::Special(special @ (ChannelEnable | Timestamp)) if to.start < special.at() + 16 => {
            reject!("the destination is read-only");
        }
        _ => require!(to.region.vertical > 0, "the destination's stride is 0"),
    }
    let vector = alu.sources.iter().any(|source| matches!(source.place, Place::Vector(_)));
    require!(
        !vector || to.start.is_multiple_of(16),
        "a vector immediate needs an aligned destination"
    );
    if lanes > 1 && !alu.align16 {
        narrowing(alu)?;
    }
    Ok(())
}

/// Results come out at the pitch of the execution type, however narrow the destination.
fn narrowing(alu: &Alu) -> Checked {
    let (to, sources) = (&alu.destination, alu.used_sources());
    let (pitch, from) = (to.offsets[1] as usize, sources[0].ty);
    let mut execution = sources.iter().fold(2, |widest, source| source.ty.bytes().max(widest));
    if to.ty.is_float() != from.is_float() && (to.ty == Type::Hf || from == Type::Hf) {
        execution = execution.max(4);
    }
    let packed_half = to.ty == Type::Hf && from.is_float() && pitch == 2 && to.start % 16 == 0;
    let byte_copy = to.ty.bytes() == 1 && alu.op == Op::Mov && alu.is_raw_move();
    if execution > to.ty.bytes() && !packed_half && !byte_copy {
        let sparse_bytes = to.ty.bytes() == 1 && pitch > execution;
        require!(
            pitch == execution || sparse_bytes,
            "a narrowed destination needs a {execution}-byte stride"
        );
        let slack = usize::from(to.ty.bytes() == 1 || to.ty == Type::Hf && from == Type::F);
        let aligned = to.start % execution <= slack * to.ty.bytes();
        require!(aligned, "a narrowed destination needs {execution}-byte alignment");
    }
    Ok(())
}

/// Gen12 runs an instruction with a two-register destination as two halves, in turn.
fn halves(alu: &Alu, lanes: usize) -> Checked {
    if alu.destination.is_direct() && alu.destination.registers(lanes) == 2 {
        let written = alu.destination.footprint(0..lanes / 2);
        let mut read = alu.used_sources().iter().map(|source| source.footprint(lanes / 2..lanes));
        let intact = read.all(|read| read.overlap(&written).is_none());
        require!(intact, "the first half overwrites a source of the second");
    }
    Ok(())
}

/// Gen12 gives a third source no region of its own: it is a scalar, or lies as the destination does.
fn third_source(alu: &Alu, lanes: usize) -> Checked {
    let (from, to) = (&alu.sources[2], &alu.destination);
    let mixes_floats = from.ty.is_float() && from.ty != to.ty;
    if from.is_direct() && to.is_direct() && from.at(0) != from.at(lanes - 1) && !mixes_floats {
        let place = |operand: &Operand, lane| operand.at(lane) % REGISTER_BYTES;
        let lines_up = (0..lanes).all(|lane| place(from, lane) == place(to, lane));
        require!(lines_up, "src2 must be a scalar, or have the destination's offset and pitch");
    }
    Ok(())
}

fn message(part: Part, send: &Send, instruction: &Instruction) -> Checked {
    require!(instruction.lanes <= 16, "a send is SIMD16 at most");
    require!(!send.ends_thread || instruction.predicate.is_none(), "end of thread is predicated");
    // Descriptors held in `a0` are checked when the instruction runs.
    if let Some(descriptors) = send.immediate_descriptors() {
        Envelope::open(part, send, instruction.lanes, descriptors)?;
    }
    Ok(())
}
