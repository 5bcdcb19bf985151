//! Adds two vectors, with no executor: every future also has `wait`.
#![forbid(unsafe_code)]

use cruller::{Context, In, InOut};

const SOURCE: &str = "
    kernel void add(global const int *a, global const int *b, global int *sum) {
        size_t i = get_global_id(0);
        sum[i] = a[i] + b[i];
    }";

fn main() -> cruller::Result<()> {
    let ctx = Context::new()?;
    let add = ctx.build(SOURCE).wait()?.kernel::<(In<i32>, In<i32>, InOut<i32>)>("add")?;

    let a = ctx.svm_from(&[1, 2, 3, 4])?;
    let b = ctx.svm_from(&[10, 20, 30, 40])?;
    let mut sum = ctx.svm(a.len())?;
    ctx.queue().launch(&add, a.len(), (&a, &b, &mut sum))?;

    // Reading waits for the launch, and fails if that did.
    println!("{:?}", sum.read().wait()?);
    Ok(())
}
