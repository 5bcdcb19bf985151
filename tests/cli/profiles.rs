//! Bundles with variants for shapes that are named, and for those of a recorded run.
#![allow(unsafe_code, reason = "loading a bundle at run time is unsafe")]

use std::fs;

use cruller::{
    Bundle, Bundler, Context, Error, Grid, In, InOut, LaunchShape, Profile, ProfileError, Program,
    Result, Slowdown, Target, Unreadable,
};

use crate::{Folder, assert_has};

/// Only code that knows `stride` to be 1 has no gather. `abs` keeps the usual classes from guessing that.
const SOURCE: &str =
    "kernel void pick(global const int *from, global int *to, int stride, float unused) {
    to[get_global_id(0)] = from[get_global_id(0) * abs(stride)];
}";

const MANIFEST: &str = r#"[[workload]]
name = "pick"
kernel = "pick"
options = ""
[workload.small]
global = [64]
args = [
    { buffer = "i32", name = "from", len = 64, role = "in", init = "zero" },
    { buffer = "i32", name = "to", len = 64, role = "out", init = "zero" },
    { scalar = "i32", value = 1 },
    { scalar = "f32", value = 1 },
]"#;

/// Never remake this: it stands for the profiles that users hold. It is of `MANIFEST`.
const VERSION_1: &[u8] = include_bytes!("../bundles/version-1.profile");

/// Launches the kernel, checks its result, and says whether the code that ran has a gather.
fn gathers(ctx: &Context, program: &Program, items: usize, stride: usize) -> Result<bool> {
    let pick = program.kernel::<(In<i32>, InOut<i32>, i32, f32)>("pick")?;
    let numbers = Vec::from_iter(0..(items * stride) as i32);
    let (from, mut to) = (ctx.svm_from(&numbers)?, ctx.svm(items)?);
    ctx.queue().launch(&pick, items, (&from, &mut to, stride as i32, 0.0))?;
    assert!(to.read().wait()?.iter().eq(numbers.iter().step_by(stride)));
    Ok(pick.speed_notes().iter().any(|note| note.cause == Slowdown::Gather))
}

fn load(ctx: &Context, bytes: Vec<u8>) -> Result<Program> {
    // SAFETY: the compiler has just made these bytes, with its checks.
    ctx.load(&unsafe { Bundle::from_bytes(bytes) }).wait()
}

fn bundler(ctx: &Context) -> Bundler {
    Bundler::new(SOURCE).targets([ctx.info().target])
}

#[test]
fn a_named_shape_has_its_own_variant() -> Result<()> {
    for device in ["cpu", "sim-gen9"] {
        let ctx = Context::open(device)?;
        let open = LaunchShape::new("pick", 64).argument("stride", 1);
        let whole = LaunchShape::new("pick", 96).argument("stride", 1);
        let whole = whole.argument("from", 96_usize).argument("to", 96_u64);
        let program = load(&ctx, bundler(&ctx).shape(open).shape(whole).build()?.0)?;
        for (items, stride, expected) in
            [(64, 1, false), (96, 1, false), (80, 1, true), (64, 9, true)]
        {
            assert_eq!(gathers(&ctx, &program, items, stride)?, expected, "{device}, {items}");
        }
        let pick = program.kernel::<(In<i32>, InOut<i32>, i32, f32)>("pick")?;
        let short = ctx.queue().launch(&pick, 64, (&ctx.svm(63)?, &mut ctx.svm(64)?, 1, 0.0))?;
        assert_eq!(short.wait().unwrap_err().fault().unwrap().index, Some(63));
    }
    Ok(())
}

#[test]
fn a_wrong_shape_is_refused() {
    let shape = || LaunchShape::new("pick", 64);
    for (shape, reason) in [
        (LaunchShape::new("peck", 64), "no kernel called `peck`"),
        (LaunchShape::new("pick", 0), "must have work-items"),
        (LaunchShape::new("pick", Grid::new(64).group(0)), "has no work-items"),
        (shape().argument("step", 1), "no such parameter"),
        (shape().argument("unused", 1), "only integers and lengths"),
        (shape().argument("stride", 1_u32 << 31), "out of range for `int stride`"),
        (shape().argument("to", -1), "out of range"),
    ] {
        let error = Bundler::new(SOURCE).targets([Target::Gen9]).shape(shape).build().unwrap_err();
        assert_has(&error.to_string(), &[reason]);
    }
}

#[test]
fn a_profile_gives_a_bundle_the_variants_of_a_run() -> Result<()> {
    let ctx = Context::open("cpu")?;
    let record = || -> Result<Vec<u8>> {
        let program = ctx.build(SOURCE).wait()?;
        [320, 1001]
            .into_iter()
            .try_for_each(|items| gathers(&ctx, &program, items, 1).map(drop))?;
        Ok(program.profile().to_bytes())
    };
    let (bytes, _held) = (record()?, ctx.svm::<i32>(1001)?);
    assert!(bytes == record()?, "it holds no address");
    // The launches had a class in common, which serves another device too.
    for ctx in [&ctx, &Context::open("sim-gen12")?] {
        let program = load(ctx, bundler(ctx).profile(Profile::from_bytes(&bytes)?).build()?.0)?;
        assert!(!gathers(ctx, &program, 777, 1)? && gathers(ctx, &program, 777, 9)?);
    }
    Ok(())
}

#[test]
fn the_stored_profile_is_still_used() -> Result<()> {
    let ctx = Context::open("cpu")?;
    let program = load(&ctx, bundler(&ctx).profile(Profile::from_bytes(VERSION_1)?).build()?.0)?;
    assert!(!gathers(&ctx, &program, 64, 1)?);
    Ok(())
}

#[test]
fn a_damaged_or_stale_profile_is_refused() -> Result<()> {
    let unreadable = |why| Err(Error::Profile(ProfileError::Unreadable(why)));
    assert_eq!(Profile::from_bytes(&VERSION_1[..40]), unreadable(Unreadable::Damaged));
    let later = [&VERSION_1[..8], &[2], &VERSION_1[9..]].concat();
    assert_eq!(Profile::from_bytes(&later), unreadable(Unreadable::Version { found: 2, known: 1 }));
    for (old, new, reason) in
        [("pick", "peck", "no such kernel"), ("int stride", "long stride", "int stride")]
    {
        let bundler = Bundler::new(SOURCE.replace(old, new)).targets([Target::Gen9]);
        let error = bundler.profile(Profile::from_bytes(VERSION_1)?).build().unwrap_err();
        assert!(matches!(error, Error::Profile(ProfileError::Stale { .. })), "{error}");
        assert_has(&error.to_string(), &["kernel `pick`", reason, "record it again"]);
    }
    Ok(())
}

#[test]
fn the_command_line_takes_shapes_and_profiles() -> Result<()> {
    let folder = Folder::with(&[("pick.cl", SOURCE), ("m.toml", MANIFEST)]);
    let bench = |status, flags| {
        folder.run(status, &format!("bench m.toml small --repeats 1 --notes {flags}"))
    };
    bench(0, "--save-profiles saved");
    assert_has(&bench(0, "--bundled").out, &["gather from `from`"]);
    assert!(!bench(0, "--bundled --profiles saved").out.contains("gather"));
    assert_has(&bench(1, "--bundled --profiles lost").out, &["could not read", "pick.profile"]);
    bench(2, "--profiles saved");

    let compile = |status, flags| {
        folder.run(status, &format!("compile pick.cl --emit bundle -o out {flags}"))
    };
    let ctx = Context::open("cpu")?;
    for flags in
        ["--profile saved/pick.profile", "--shape pick:64/16,stride=1,to=64 --shape pick:8x8"]
    {
        compile(0, flags);
        assert!(!gathers(&ctx, &load(&ctx, folder.read("out"))?, 64, 1)?, "{flags}");
        fs::remove_file(folder.0.path().join("out")).unwrap();
    }
    for (status, flags, reason) in [
        (1, "--profile m.toml", "m.toml: cannot use this profile: it is some other kind of file"),
        (2, "--shape pick", "a kernel's name and `:`"),
        (2, "--shape pick:64x", "not a size"),
        (2, "--shape pick:64,stride", "not a name, `=` and an integer"),
        (2, "--shape pick:64,step=1", "no such parameter"),
    ] {
        assert_has(&compile(status, flags).err, &[reason]);
    }
    assert_has(&folder.run(2, "compile pick.cl --shape pick:64").err, &["is for --emit bundle"]);
    Ok(())
}
