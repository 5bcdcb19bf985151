//! The `lane_*` functions, through which `shaders/` reaches the lane IR.

use super::{Importer, Result};
use crate::binary::block::{self, Role, Slots, window};
use crate::binary::{DataType, Param, ParamKind, Shape, Target};
use crate::compiler::lanes::{Compare, Op, Space, Type, Value, Values, names};

/// Whether the back end takes an atomic sum of floats.
pub(super) fn adds_floats_atomically(target: Target) -> bool {
    target.is_cpu() || target == Target::Nvidia
}

impl Importer<'_, '_> {
    pub(super) fn lane_operation(&mut self, name: &str, arguments: &[Value]) -> Result<Values> {
        let new = &mut self.new;
        let constant = arguments.first().and_then(|&first| new.kernel.constant(first));
        let axis = constant.unwrap_or(0) as usize;
        let result = match name {
            "barrier" | "fence" => {
                if name == "fence" {
                    new.fence()
                } else {
                    new.barrier(constant != Some(0), self.location)
                }
                return Ok(Values::new());
            }
            "element" => new.word(self.element.0),
            "elements" => new.word(self.element.1),
            "is_local" => self.is_in(Space::Local, arguments[0]),
            "is_private" => self.is_in(Space::Private, arguments[0]),
            "sub_group_size" => new.word(self.sub_group_size),
            _ if let Some(kind) =
                name.strip_prefix("sub_group_").and_then(|name| names::sub_group(name, '_')) =>
            {
                return Ok(new.sub_group(kind, self.sub_group_size, arguments));
            }
            "is_gpu" => new.constant(Type::Bool, (!self.target.is_cpu()).into()),
            "converts_halves" => {
                let does = matches!(self.target, Target::Nvidia | Target::X86V3 | Target::X86V4);
                new.constant(Type::Bool, does.into())
            }
            "has_byte_dots" => new.constant(Type::Bool, (self.target != Target::Gen9).into()),
            "adds_floats_atomically" => {
                new.constant(Type::Bool, adds_floats_atomically(self.target).into())
            }
            "from_half" => new.op(Op::FromHalf, Type::F32, arguments),
            "global_id" => new.op(Op::GlobalId(axis as u8), Type::I32, &[]),
            "local_id" => new.local_id(axis),
            "group_id" => new.group_id(axis),
            "global_offset" => new.header_word(block::GLOBAL_OFFSET, axis),
            "global_size" => new.header_word(block::GLOBAL_SIZE, axis),
            "local_size" => new.header_word(block::GROUP_SIZE, axis),
            "enqueued_local_size" => new.header_word(block::ENQUEUED_SIZE, axis),
            "num_groups" => new.header_word(block::GROUP_COUNT, axis),
            "work_dim" => new.launch(Type::I32, block::WORK_DIM),
            "wide_global_id" => {
                let id = new.op(Op::GlobalId(axis as u8), Type::I32, &[]);
                self.in_whole_grid(id, window::FIRST_ITEM, axis)?
            }
            "wide_group_id" => {
                let id = new.group_id(axis);
                self.in_whole_grid(id, window::FIRST_GROUP, axis)?
            }
            "wide_global_offset" => self.window_field(window::GLOBAL_OFFSET, axis)?,
            "wide_global_size" => self.window_field(window::GLOBAL_SIZE, axis)?,
            "wide_num_groups" => self.window_field(window::GROUP_COUNT, axis)?,
            _ if let Some(op) = names::find(name) => new.op(op, new.ty(arguments[0]), arguments),
            _ if let Some((kind, combine)) = names::collective(name, '_') => {
                new.collective(kind, combine, arguments[0], self.location)
            }
            _ => return self.refuse(format_args!("`lane_{name}` is not a lane operation")),
        };
        Ok(Values::from_elem(result, 1))
    }

    /// An id within the window, plus the window's first, which is in `field`.
    fn in_whole_grid(&mut self, id: Value, field: u32, axis: usize) -> Result<Value> {
        let (first, id) = (self.window_field(field, axis)?, self.new.convert(id, Type::I64));
        Ok(self.new.binary(Op::Add, first, id))
    }

    /// Reads the [`window`] parameter, which the first read adds.
    fn window_field(&mut self, field: u32, axis: usize) -> Result<Value> {
        const FIELD_BYTES: u32 = size_of::<u64>() as u32;
        let signature = &mut self.new.kernel.signature;
        if Slots::of_role(signature, Role::Window).is_none() {
            let data = DataType::new("window", window::BYTES, FIELD_BYTES, Shape::Opaque);
            let param = Param { name: data.name.clone(), kind: ParamKind::Value, data };
            signature.implicit.push((Role::Window, param));
            self.check_block("64-bit ids and sizes")?;
        }
        let slot =
            Slots::of_role(&self.new.kernel.signature, Role::Window).expect("it was just added");
        Ok(self.new.launch(Type::I64, slot + field + FIELD_BYTES * axis as u32))
    }

    /// Whether the region with this number is in `space`.
    fn is_in(&mut self, space: Space, number: Value) -> Value {
        if self.new.kernel.constant(number).is_none() {
            // In a loop, the pointer may be to an array that has not been met yet.
            self.declare_local_arrays();
        }
        let regions = self.new.kernel.regions.iter().zip(0..);
        let ids: Vec<i64> = regions.filter(|it| it.0.space == space).map(|it| it.1).collect();
        ids.into_iter().fold(Value::FALSE, |any, id| {
            let is_this = self.new.cmp_int(Compare::Eq, number, id);
            self.new.or(any, is_this)
        })
    }
}
