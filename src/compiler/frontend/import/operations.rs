//! The `lane_*` functions, through which `shaders/` reaches the lane IR.

use super::{Importer, Result};
use crate::binary::block::{self, axis_word};
use crate::compiler::lanes::{Compare, Op, Space, Type, Value, Values, names};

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
            "is_local" => self.is_in(Space::Local, arguments[0])?,
            "is_private" => self.is_in(Space::Private, arguments[0])?,
            "sub_group_size" => new.word(self.sub_group_size),
            _ if let Some(kind) =
                name.strip_prefix("sub_group_").and_then(|name| names::sub_group(name, '_')) =>
            {
                return Ok(new.sub_group(kind, self.sub_group_size, arguments));
            }
            "is_gpu" => new.constant(Type::Bool, (!self.target.is_cpu()).into()),
            "global_id" => new.op(Op::GlobalId(axis as u8), Type::I32, &[]),
            "local_id" => new.local_id(axis),
            "group_id" => new.group_id(axis),
            "global_offset" => new.launch(Type::I32, axis_word(block::GLOBAL_OFFSET, axis)),
            "global_size" => new.launch(Type::I32, axis_word(block::GLOBAL_SIZE, axis)),
            "local_size" => new.launch(Type::I32, axis_word(block::GROUP_SIZE, axis)),
            "enqueued_local_size" => new.launch(Type::I32, axis_word(block::ENQUEUED_SIZE, axis)),
            "num_groups" => new.launch(Type::I32, axis_word(block::GROUP_COUNT, axis)),
            "work_dim" => new.launch(Type::I32, block::WORK_DIM),
            _ if let Some(op) = names::operation(name) => {
                new.op(op, new.ty(arguments[0]), arguments)
            }
            _ if let Some((kind, combine)) = names::collective(name, '_') => {
                new.collective(kind, combine, arguments[0], self.location)
            }
            _ => return self.refuse(format_args!("`lane_{name}` is not a lane operation")),
        };
        Ok(Values::from_elem(result, 1))
    }

    /// Whether the region with this number is in `space`.
    fn is_in(&mut self, space: Space, number: Value) -> Result<Value> {
        if self.new.kernel.constant(number).is_none() {
            // In a loop, the pointer may be to an array that has not been met yet.
            self.declare_local_arrays()?;
        }
        let regions = self.new.kernel.regions.iter().zip(0..);
        let ids: Vec<i64> = regions.filter(|it| it.0.space == space).map(|it| it.1).collect();
        Ok(ids.into_iter().fold(Value::FALSE, |any, id| {
            let is_this = self.new.cmp_int(Compare::Eq, number, id);
            self.new.or(any, is_this)
        }))
    }
}
