//! The smallest whole program: `y = a * x + y`, awaited on an ordinary executor.
#![forbid(unsafe_code)]

use cruller::{Context, In, InOut};

#[tokio::main]
async fn main() -> cruller::Result<()> {
    let (xs, ys) = ([1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]);

    let ctx = Context::new()?;
    let queue = ctx.queue();
    let program = ctx.build(include_str!("saxpy.cl")).await?;
    let saxpy = program.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?; // checked against the source

    let x = ctx.svm_from(&xs)?;
    let mut y = ctx.svm_from(&ys)?;
    queue.launch(&saxpy, x.len(), (2.0, &x, &mut y))?.await?; // a bad access is an Err here
    println!("{:?}", y.read().await?); // a plain &[f32]
    queue.free(x).await?; // Drop enqueues the same command
    Ok(())
}
