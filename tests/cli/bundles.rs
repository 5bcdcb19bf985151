//! Bundles: those that `cruller compile` writes now, and those that earlier releases wrote.
#![allow(unsafe_code, reason = "loading a bundle at run time is unsafe")]

use cruller::{
    Bundle, Bundler, ChannelOrder, ChannelType, Context, FaultKind, Grid, Image, In, InOut, Local,
    Result, Source, Target,
};

use crate::{Folder, assert_has};

const SAMPLE: &str = include_str!("../bundles/sample.cl");
/// Never remake these: they stand for the bundles that users hold.
const VERSION_1: Bundle = cruller::include_bundle!("../bundles/version-1.bundle");
const VERSION_2: Bundle = cruller::include_bundle!("../bundles/version-2.bundle");

cruller::c_struct! {
    struct Weighting { shift: u8, padding: [u8; 3], scale: u32 }
}

fn compiled(flags: &str) -> Vec<u8> {
    let folder = Folder::with(&[("sample.cl", SAMPLE)]);
    folder.run(0, &format!("compile sample.cl --emit bundle -o out {flags}"));
    folder.read("out")
}

fn trusted(bytes: &[u8]) -> Bundle {
    // SAFETY: these come from the compiler, and are run only if they are intact and checked.
    unsafe { Bundle::from_bytes(bytes) }
}

fn run_sample(bundle: &Bundle, device: &str) -> Result<()> {
    let ctx = Context::open(device)?;
    let (queue, program) = (ctx.queue(), ctx.load(bundle).wait()?);

    let saxpy = program.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?;
    let (x, mut y) = (ctx.svm_from(&[1.0, 2.0, 3.0])?, ctx.svm_from(&[10.0, 20.0, 30.0])?);
    queue.launch(&saxpy, 3, (2.0, &x, &mut y))?;
    // Unaligned views rule out every variant but the generic one.
    queue.launch(&saxpy, 2, (100.0, x.slice(..2)?, y.slice_mut(1..)?))?;
    assert_eq!(y.read().wait()?, [12.0, 124.0, 236.0], "{device}");
    let error = queue.launch(&saxpy, 4, (2.0, &x, &mut y))?.wait().unwrap_err();
    let fault = error.fault().unwrap();
    assert_eq!((fault.kind, fault.index, fault.line), (FaultKind::LoadOutOfBounds, Some(3), 5));

    let weigh = program.kernel::<(Weighting, In<u32>, InOut<u32>, Local<u32>)>("weigh")?;
    let (ones, mut sums) = (ctx.svm_from(&[1; 7])?, ctx.svm(2)?);
    let by = Weighting { shift: 1, padding: [0; 3], scale: 5 };
    queue.launch(&weigh, Grid::new(7).group(4), (by, &ones, &mut sums, Local::new(4)))?;
    assert_eq!(sums.read().wait()?, [170, 100], "{device}");

    let pick = program.kernel::<(In<Image>, InOut<u32>)>("pick")?;
    let texels = ctx.svm_from(&[5_u32, 6, 7, 8])?;
    let image = Image::new(ChannelOrder::R, ChannelType::UnsignedInt32, [2, 2]).view(&texels)?;
    let mut picked = ctx.svm(1)?;
    queue.launch(&pick, 1, (image, &mut picked))?;
    assert_eq!(picked.read().wait()?, [8], "{device}");
    Ok(())
}

const DEVICES: [&str; 3] = ["cpu", "sim-gen9", "sim-gen12"];

#[test]
fn a_new_bundle_runs_on_every_device() -> Result<()> {
    // The lowest x86-64 level has to serve any processor.
    let bundle = trusted(&compiled("--target x86-64,gen9,gen12lp"));
    assert_eq!(bundle.targets()?, [Target::Gen9, Target::Gen12Lp, Target::X86V1]);
    DEVICES.iter().try_for_each(|device| run_sample(&bundle, device))
}

#[test]
fn the_stored_bundles_still_run() -> Result<()> {
    DEVICES.iter().try_for_each(|device| run_sample(&VERSION_1, device))?;
    DEVICES.iter().try_for_each(|device| run_sample(&VERSION_2, device))
}

fn run_statics(device: &str) -> Result<()> {
    const VERSION_1: Bundle = cruller::include_bundle!("../bundles/statics-version-1.bundle");
    let ctx = Context::open(device)?;
    let bundler = Bundler::new(include_str!("../bundles/statics.cl")).targets([ctx.info().target]);
    for bundle in [VERSION_1, trusted(&bundler.build()?.0)] {
        let program = ctx.load(&bundle).wait()?;
        for (name, total) in [("odd", 105), ("even", 111)] {
            let (kernel, mut at) = (program.kernel::<(InOut<i32>,)>(name)?, ctx.svm_from(&[2])?);
            ctx.queue().launch(&kernel, 1, (&mut at,))?;
            assert_eq!(at.read().wait()?, [total], "{device}");
        }
    }
    Ok(())
}

#[test]
fn tables_and_variables_are_whole_in_old_and_new_bundles() -> Result<()> {
    DEVICES.into_iter().try_for_each(run_statics)
}

fn run_wide(device: &str) -> Result<()> {
    const SOURCE: &str = r#"kernel void id(global ulong *out) {
        out[get_global_linear_id()] = get_global_id(0);
        if (get_global_id(0) == 1ul << 32) printf("past");
    }
    kernel void count(global ulong *out) { atomic_inc((global uint *)out); }"#;
    const FIRST: u64 = (1 << 32) - 1;
    let (ctx, grid) = (Context::open(device)?, Grid::new(2).offset(FIRST as usize));
    let (bytes, _) = Bundler::new(SOURCE).targets([ctx.info().target]).build()?;
    let program = ctx.load(&trusted(&bytes)).wait()?;
    for (name, result, text) in [("id", [FIRST, FIRST + 1], "past"), ("count", [2, 0], "")] {
        let (kernel, mut out) = (program.kernel::<(InOut<u64>,)>(name)?, ctx.svm(2)?);
        let launched = ctx.queue().quiet().launch(&kernel, grid, (&mut out,))?;
        assert_eq!(out.read().wait()?, result, "{device}");
        assert_eq!(launched.printed(), text, "{device}");
    }

    let saxpy = ctx.load(&VERSION_1).wait()?.kernel::<(f32, In<f32>, InOut<f32>)>("saxpy")?;
    let refused = ctx.queue().launch(&saxpy, grid, (2.0, &ctx.svm(2)?, &mut ctx.svm(2)?));
    assert!(refused.unwrap_err().to_string().contains("64-bit ids: a bundle of format 1"));
    Ok(())
}

#[test]
fn only_a_new_bundle_runs_a_wide_grid() -> Result<()> {
    DEVICES.into_iter().try_for_each(run_wide)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn only_a_new_bundle_runs_a_wide_grid_on_nvidia() -> Result<()> {
    run_wide("nvidia")
}

#[test]
fn a_table_is_stored_once_however_many_kernels_use_it() {
    const TABLE_BYTES: usize = 1 << 20;
    let kernels =
        (0..20).map(|n| format!("kernel void k{n}(global int *o) {{ *o = t[*o] + v[*o]; }}"));
    let statics =
        "constant char t[1 << 20] = {[0xfffff] = 1}; global char v[1 << 20] = {[0xfffff] = 1};";
    let folder = Folder::with(&[("k.cl", &kernels.fold(statics.to_owned(), |a, b| a + &b))]);
    folder.run(0, "compile k.cl --emit bundle --target x86-64 -o out");
    assert_eq!(inflated(&folder.read("out")).len() / TABLE_BYTES, 2);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_stored_bundles_still_run_on_nvidia() -> Result<()> {
    run_statics("nvidia")?;
    run_sample(&VERSION_1, "nvidia")?;
    run_sample(&VERSION_2, "nvidia")
}

#[test]
fn a_bundle_that_cannot_be_used_says_why() -> Result<()> {
    let ctx = Context::open("cpu")?;
    let refusal = |bundle: Bundle| ctx.load(&bundle).wait().unwrap_err().to_string();
    let good = compiled("--target gen9 --kernel saxpy");
    let changed = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    assert_has(&refusal(trusted(&good)), &["device `cpu` needs code for x86-64", "[gen9]"]);
    assert_has(&refusal(trusted(&changed(8))), &["format version 3", "reads up to version 2"]);
    assert_has(&refusal(trusted(&changed(good.len() / 2))), &["damaged"]);
    assert_has(&refusal(trusted(&good[..good.len() - 1])), &["cut short"]);
    for foreign in [&b""[..], SAMPLE.as_bytes()] {
        assert_has(&refusal(trusted(foreign)), &["some other kind of file"]);
    }

    let unchecked = compiled("--kernel saxpy --unchecked").leak();
    assert_eq!(ctx.load(&trusted(unchecked)).wait()?.signatures().len(), 1);
    // SAFETY: this is what `include_bundle!` does, and nothing is run.
    assert_has(&refusal(unsafe { Bundle::embedded(unchecked) }), &["no bounds checks"]);
    Ok(())
}

#[test]
fn a_target_that_lacks_a_feature_is_named() {
    let folder = Folder::with(&[("d.cl", "kernel void k(global double *a) { *a *= 2; }")]);
    let line = "compile d.cl --emit bundle -o out --target gen9";
    assert_has(&folder.run(1, &format!("{line},gen12lp")).err, &["double", "for gen12lp"]);
    assert_has(&folder.run(2, &format!("{line} --kernel other")).err, &["`other`", "[k]"]);
}

#[test]
fn a_bundle_holds_no_absolute_path_and_no_comment() -> Result<()> {
    let source = "#include \"in/near.h\"\n#include <far.h>\n\
        kernel void k(global int *data) { /* secret\n\
        secret */ data[near(data) + far(data)] = 12345; // secret\n printf(__FILE__); }";
    let header = |name, at| format!("int {name}(global int *p) {{ return p[{at}]; }} // secret");
    let folder = Folder::with(&[
        ("src/k.cl", source),
        ("src/in/near.h", &header("near", "*p")),
        ("lib/far.h", &header("far", "*p - 1")),
    ]);
    let root = folder.0.path();
    let source = Source::from_file(root.join("src/k.cl"))?;
    let bundler = Bundler::new(source.option_words(["-I", root.join("lib").to_str().unwrap()]));
    let text = |bytes: &[u8]| String::from_utf8_lossy(&inflated(bytes)).into_owned();
    let quoting = text(&bundler.build()?.0);
    assert_has(&quoting, &["k.cl", "in/near.h", "far.h", "far(data)] = 12345;"]);
    assert!(!quoting.contains("secret") && !quoting.contains("crème"));

    folder.run(0, "compile src/k.cl --emit bundle --without-source -o out -- -I lib");
    folder.run(2, "compile src/k.cl --without-source");
    let ctx = Context::open("cpu")?;
    for bytes in [folder.read("out"), bundler.without_source().build()?.0] {
        assert!(!text(&bytes).contains("far(data)"));
        let kernel = ctx.load(&trusted(&bytes)).wait()?.kernel::<(InOut<i32>,)>("k")?;
        let launched = ctx.queue().quiet().launch(&kernel, 1, (&mut ctx.svm_from(&[1, 1])?,))?;
        let error = launched.wait().unwrap_err();
        assert_has(&error.to_string(), &["k.cl:4: kernel `k`: out-of-bounds write at `data[2]`"]);
        assert_eq!(error.fault().unwrap().source, None);
    }
    Ok(())
}

/// All that a bundle holds for its targets.
fn inflated(bundle: &[u8]) -> Vec<u8> {
    #[derive(serde::Deserialize)]
    struct Body {
        targets: std::collections::BTreeMap<String, serde_bytes::ByteBuf>,
    }
    let body: Body = ciborium::from_reader(&bundle[28..]).unwrap();
    let inflate = |bytes: serde_bytes::ByteBuf| miniz_oxide::inflate::decompress_to_vec(&bytes);
    body.targets.into_values().flat_map(|bytes| inflate(bytes).unwrap()).collect()
}
