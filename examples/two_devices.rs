//! Splits one job, counting primes, between two devices: `two_devices [DEVICE DEVICE]`.
//!
//! Each takes another chunk whenever it is free, so the faster one does more.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};

use cruller::{Context, Grid, InOut};

const CHUNK: usize = 1 << 12;
const END: usize = 1 << 16;

const SOURCE: &str = "
    kernel void count_primes(global uint *count) {
        uint n = get_global_id(0), divisor = 2;
        while (divisor * divisor <= n && n % divisor != 0)
            divisor++;
        if (n >= 2 && divisor * divisor > n)
            atomic_inc(count);
    }";

/// Counts the primes in as many chunks as this device gets to.
async fn share(ctx: Context, next: &AtomicUsize) -> cruller::Result<u32> {
    let count_primes = ctx.build(SOURCE).await?.kernel::<(InOut<u32>,)>("count_primes")?;
    let (queue, mut count, mut chunks) = (ctx.queue(), ctx.svm(1)?, 0);
    while let start @ ..END = next.fetch_add(CHUNK, Ordering::Relaxed) {
        queue.launch(&count_primes, Grid::new(CHUNK).offset(start), (&mut count,))?.await?;
        chunks += 1;
    }
    println!("{} took {chunks} chunks", ctx.info().name);
    Ok(count.read().await?[0])
}

#[tokio::main]
async fn main() -> cruller::Result<()> {
    // With no GPU the best device is the CPU, and the two contexts share its cores.
    let mut names = std::env::args().skip(1);
    let first = names.next().map_or_else(Context::new, |name| Context::open(&name))?;
    let second = Context::open(&names.next().unwrap_or("cpu".into()))?;

    let next = AtomicUsize::new(0);
    let (some, others) = tokio::try_join!(share(first, &next), share(second, &next))?;
    println!("{} primes below {END}", some + others);
    Ok(())
}
