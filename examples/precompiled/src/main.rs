//! Kernels that `build.rs` compiled, in a program that runs where there is no LLVM.
//!
//!     cd examples/precompiled && cargo run
#![forbid(unsafe_code)]

mod particles {
    cruller::include_kernels!("particles");
}

use cruller::{Context, Result};
use particles::{BUNDLE, Kernels, Particle};

fn main() -> Result<()> {
    let ctx = Context::new()?;
    let queue = ctx.queue();
    let kernels = Kernels::try_from(ctx.load(&BUNDLE).wait()?)?;

    let dropped_from =
        |height| Particle { position: [0.0, 0.0, height].into(), ..Default::default() };
    let mut particles = ctx.svm_from(&[5.0, 100.0].map(dropped_from))?;
    for _ in 0..2 {
        kernels.advance(&queue, particles.len(), &mut particles, 0.5)?;
    }

    for particle in particles.read().wait()? {
        let (height, bounces) = (particle.position[2], particle.bounces);
        println!("{}: height {height} after {bounces} bounces", ctx.info().name);
    }
    Ok(())
}
