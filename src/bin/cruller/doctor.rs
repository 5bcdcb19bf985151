//! `cruller doctor`.

use std::env;

use anyhow::{Result, ensure};
use cruller::{Compilation, Context, DeviceError, DeviceStatus, InOut, Source, Target};

use crate::{devices, say};

const SQUARES: &str =
    "kernel void squares(global uint *out) { uint i = get_global_id(0); out[i] = i * i; }";

/// A device that is absent is no failure, unless it was asked for.
pub fn run(only: Option<&str>) -> Result<bool> {
    let devices = devices::select(only)?;
    let system = rustix::system::uname();
    say!("cruller {} on Linux {}", env!("CARGO_PKG_VERSION"), system.release().to_string_lossy())?;
    for (name, value) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CRULLER_") {
            say!("{}={}", name.display(), value.display())?;
        }
    }

    let compiles = check("compiler", check_compiler())?;
    let mut healthy = compiles & check("cache", check_cache())?;
    for DeviceStatus { name, info, .. } in devices {
        match info {
            Err(DeviceError::Unavailable(reason)) if only.is_none() => {
                say!("absent  {name:<10} {reason}")?;
            }
            _ => healthy &= check(name, check_device(name, compiles))?,
        }
    }
    Ok(healthy)
}

fn check(subject: &str, result: Result<String>) -> Result<bool> {
    match &result {
        Ok(words) => say!("ok      {subject:<10} {words}")?,
        Err(error) => say!("FAILED  {subject:<10} {error:#}")?,
    }
    Ok(result.is_ok())
}

fn check_compiler() -> Result<String> {
    for target in Target::ALL {
        Compilation::new(SQUARES, target)?.code("squares")?;
    }
    Ok(format!("compiles for {}", Target::ALL.map(Target::name).join(", ")))
}

fn check_cache() -> Result<String> {
    Ok(Context::cache_folder()?.map_or("off".into(), |path| path.display().to_string()))
}

fn check_device(name: &str, compiles: bool) -> Result<String> {
    const ITEMS: u32 = 1000;
    let context = Context::open(name)?;
    context.self_test()?;
    let model = &context.info().model;
    if !compiles {
        return Ok(format!("{model}: passed the self-test"));
    }
    let squares = context
        .build(Source::new(SQUARES).uncached())
        .wait()?
        .kernel::<(InOut<u32>,)>("squares")?;
    let mut out = context.svm(ITEMS as usize)?;
    context.queue().launch(&squares, out.len(), (&mut out,))?.wait()?;
    let right = out.read().wait()?.iter().copied().eq((0..ITEMS).map(|i| i * i));
    ensure!(right, "{model} gave wrong answers for a compiled kernel");
    Ok(format!("{model}: passed the self-test and ran a compiled kernel"))
}
