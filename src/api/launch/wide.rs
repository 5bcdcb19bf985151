//! Launching a wide grid, whose kernel may not have been compiled yet.

use std::sync::Arc;

use super::arg::Value;
use super::bind::{self, Items, SubBuffers, assign, bind_launch, too_late};
use super::params::ArgList;
use super::validate::{arenas, resolve};
use crate::api::{Arg, Error, Result, Svm};
use crate::binary::{ParamKind, Signature};
use crate::device::Arbitration;
use crate::exec::{Deferred, Engine, Request};
use crate::program::Variants;

/// The wide kernel of `kernel`. This blocks until it has been made.
pub fn wide_kernel(kernel: &Arc<Variants>) -> Result<&Arc<Variants>> {
    if kernel.wide().is_none() {
        // A gate has no work, and so cannot fail.
        _ = kernel.widen().wait();
    }
    kernel.wide().expect("the gate has opened").map_err(|reason| Error::Grid {
        kernel: kernel.signature().name.clone(),
        reason: format!(
            "a grid that ends beyond {} needs code with 64-bit ids: {reason}",
            kernel.narrow_end
        ),
    })
}

/// As [`bind::prepare_launch`] for the wide kernel of `kernel`. Rather than block until that has
/// been made, it leaves the launch for the command to bind as it starts.
pub fn prepare_launch(
    engine: &Arc<Engine>,
    kernel: &Arc<Variants>,
    variables: Option<&Svm<u8>>,
    items: Items,
    arguments: ArgList<'_>,
    arbitration: Option<Arbitration>,
) -> Result<Request> {
    if kernel.wide().is_some() {
        let wide = wide_kernel(kernel)?;
        return bind::prepare_launch(engine, wide, variables, &items, &arguments, arbitration);
    }
    // This finds all the errors that do not depend on the wide kernel.
    bind::prepare_launch(engine, kernel, variables, &Items::None, &arguments, arbitration)?;
    let variables = variables.map(|memory| memory.as_slice().sub_buffer());
    let mut used = within_reach(kernel.signature(), &arguments);
    used.extend(variables.clone().map(|memory| (memory, true)));
    // The borrows may end, since the command's hazards now guard the memory.
    let arguments: Vec<Arg<'static>> =
        arguments.into_iter().map(|it| Arg::new(it.value, it.data)).collect();
    let (name, compiled) = (kernel.signature().name.clone(), kernel.widen().clone());
    let (its_engine, kernel) = (engine.clone(), kernel.clone());
    let bind = Box::new(move || {
        let (variables, unused) = (variables.as_ref(), &mut SubBuffers::new());
        wide_kernel(&kernel)
            .and_then(|wide| {
                let mut launch = bind_launch(
                    &its_engine,
                    wide,
                    variables,
                    &items,
                    &arguments,
                    arbitration,
                    unused,
                )?;
                assign(wide, &mut launch).map(|()| launch)
            })
            .map_err(too_late)
    });
    let launch = Deferred { name, compiled, may_have_steps: true, may_print: true, bind };
    Ok(Request::deferred(engine.clone(), launch, used))
}

/// The memory in `arguments`, and whether any kernel with these parameters could write it. The wide
/// kernel may have stores and stored pointers that no 32-bit id could reach.
fn within_reach(signature: &Signature, arguments: &[Arg<'_>]) -> SubBuffers {
    let (arguments, lent) = arguments.split_at(signature.params.len());
    let buffers = signature.params.iter().zip(arguments).filter_map(|(param, argument)| {
        match &resolve(param, argument, (arguments, lent), &mut None).ok()?.value {
            Value::Buffer { sub_buffer, writable } | Value::Image { sub_buffer, writable, .. } => {
                Some((sub_buffer.clone(), *writable && param.kind != ParamKind::ReadOnly))
            }
            _ => None,
        }
    });
    buffers.chain(arenas(lent).map(|(arena, writable)| (arena.clone(), writable))).collect()
}
