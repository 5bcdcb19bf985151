//! Catches a kernel's off-by-one error, shows the report, and carries on.
#![forbid(unsafe_code)]

use cruller::{Context, In, InOut, Source};

const SOURCE: &str = "\
kernel void differences(global const int *values, global int *steps) {
    size_t i = get_global_id(0);
    steps[i] = values[i + 1] - values[i];
}";

fn main() -> cruller::Result<()> {
    let ctx = Context::new()?;
    let queue = ctx.queue();
    let program = ctx.build(Source::new(SOURCE).name("differences.cl")).wait()?;
    let differences = program.kernel::<(In<i32>, InOut<i32>)>("differences")?;
    let values = ctx.svm_from(&[1, 4, 9, 16, 25])?;
    let mut steps = ctx.svm(values.len())?;

    // Five values have only four steps between them.
    let launched = queue.launch(&differences, values.len(), (&values, &mut steps))?;
    if let Err(error) = launched.wait() {
        println!("the launch failed: {error}");
    }

    // What it may have written cannot be mistaken for a result.
    if let Err(error) = steps.read().wait() {
        println!("reading failed: {error}");
    }

    // A fill makes the memory good again. The context and the input were never harmed.
    queue.fill(&mut steps, 0)?;
    queue.launch(&differences, values.len() - 1, (&values, &mut steps))?;
    println!("with one work-item fewer: {:?}", steps.slice(..4)?.read().wait()?);
    Ok(())
}
