//! The front-page example, on each kind of executor.

use cruller::{Context, In, InOut, Result};

use crate::support::Rig;

async fn saxpy(ctx: Context) -> Result<()> {
    let xs: Vec<f32> = (0..1000).map(|i| i as f32).collect();
    let ys = vec![0.5; xs.len()];

    let queue = ctx.queue();
    let program = ctx.build(include_str!("../../examples/saxpy.cl")).await?;
    let saxpy = program.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?;

    let x = ctx.svm_from(&xs)?;
    let mut y = ctx.svm_from(&ys)?;
    queue.launch(&saxpy, x.len(), (2.0, &x, &mut y))?.await?;
    assert_eq!(y.read().await?, xs.iter().map(|x| 2.0 * x + 0.5).collect::<Vec<_>>());
    queue.free(x).await?;
    Ok(())
}

fn runs_on_the_futures_executor(rig: Rig) -> Result<()> {
    futures::executor::block_on(saxpy(rig.ctx))
}

fn runs_as_a_tokio_task(rig: Rig) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(runtime.spawn(saxpy(rig.ctx))).unwrap()
}

on_every_device!(runs_on_the_futures_executor, runs_as_a_tokio_task);

#[tokio::test]
async fn runs_on_the_default_device() -> Result<()> {
    saxpy(Context::new()?).await
}
