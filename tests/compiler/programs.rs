//! What belongs to a program as a whole: its variables, headers, options and macros.

use cruller::{Compilation, Context, FaultKind, InOut, Program, Source, Target};

use crate::support::{DEVICES, Launch, VARIANTS};

const VARIABLES: &str = "
    constant int table[2] = {100, 200};
    global int counter = 5, history[4];
    global int *global cursor = &history[1];
    constant int *global chosen = table;
    kernel void count(global int *out) { static global int calls; atomic_inc(&calls); atomic_inc(&counter); }
    kernel void push(global int *out) { *cursor++ = counter; chosen = table + 1; }
    kernel void show(global int *out) { out[get_global_id(0)] = history[get_global_id(0)] + *chosen; }
    kernel void apart(global int *out) { *out = 1; }";

fn check_variables(device: &str) {
    let ctx = Context::open(device).unwrap();
    let run = |program: &Program, name: &str, items: usize| {
        let (kernel, mut out) =
            (program.kernel::<(InOut<i32>,)>(name).unwrap(), ctx.svm(4).unwrap());
        // Each launch has a queue and a buffer of its own, so only the variables order them.
        (ctx.queue().launch(&kernel, items, (&mut out,)).unwrap(), out)
    };
    for variant in VARIANTS {
        let build = || ctx.build(Source::new(VARIABLES).debug(variant)).wait().unwrap();
        let (program, twin) = (build(), build());
        for _ in 0..3 {
            run(&program, "count", 300);
            run(&program.clone(), "push", 1);
        }
        assert_eq!(run(&program, "show", 4).1.read().wait().unwrap(), [200, 505, 805, 1105]);
        assert_eq!(run(&twin, "show", 4).1.read().wait().unwrap(), [100; 4]);

        let error = run(&program, "push", 1).0.wait().unwrap_err();
        assert_eq!(error.fault().map(|fault| fault.kind), Some(FaultKind::StoreOutOfBounds));
        assert!(error.to_string().contains("`history[4]`"), "{error}");
        assert!(run(&program, "show", 4).0.wait().is_err(), "the variables are poisoned");
        run(&program, "apart", 1).0.wait().unwrap();
    }
}

#[test]
fn variables_last_from_launch_to_launch() {
    DEVICES.into_iter().for_each(check_variables);
}

/// What a kernel with this body leaves in `out[0]` on the CPU, after `before`.
fn result(before: &str, body: &str, configure: impl Fn(Source) -> Source) -> i32 {
    let ctx = Context::open("cpu").unwrap();
    let source =
        configure(Source::new(format!("{before}\nkernel void run(global int *out) {{ {body} }}")));
    let program = ctx.build(source).wait().unwrap_or_else(|error| panic!("{error}"));
    let mut out = ctx.svm_from(&[0]).unwrap();
    ctx.queue().launch(&program.kernel::<(InOut<i32>,)>("run").unwrap(), 1, (&mut out,)).unwrap();
    out.read().wait().unwrap()[0]
}

#[test]
fn headers_come_from_memory_and_from_folders() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("disk.h"), "#include \"lib/once.h\"\n#define DISK 100")
        .unwrap();
    let includes = "#include \"lib/é b.h\"\n#include <lib/once.h>\n#include \"disk.h\"";
    let sum = result(includes, "*out = one() + TEN + DISK;", |source| {
        source
            .header("lib/once.h", "\u{feff}#pragma once\r\nint one(void) { return 1; } // café\r\n")
            .header("lib/é b.h", "#include \"once.h\"\n#define TEN 10")
            .option_words(["-I", folder.path().to_str().unwrap()])
    });
    assert_eq!(sum, 111);
    for (name, text, words) in
        [("a.h", "\n ++oops", "a.h:2:2: error"), ("../a.h", "", "needs a relative name")]
    {
        let error =
            Compilation::new(Source::new("#include \"a.h\"\n;").header(name, text), Target::Gen9);
        let error = error.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn what_vendors_let_pass_builds() {
    for (before, body) in [
        ("inline int seven(void) { return 7; }", "*out = seven();"),
        ("static seven() { return 7; }", "*out = seven();"),
        ("int seven(int x) { if (x) return; return 7; }", "*out = seven(*out);"),
        ("void set(global uint *to) { *to = 7; }", "set(out);"),
        ("void set(global float *to) { *to = as_float(7); }", "set(out);"),
        ("", "long address = out; global int *again = address; *again = 7;"),
        ("", "register int x = 7; *out = x;"),
        ("struct Flags { uint a : 3, b : 5; };", "struct Flags f = {15, *out}; *out = f.a;"),
        ("#pragma OPENCL EXTENSION cl_vendor_unknown : enable", "half h = 3.5f; *out = h * 2;"),
        (
            "#define SUM(...) add(__VA_ARGS__)\nint add(int a, int b) { return a + b; }",
            "*out = SUM(3, 4);",
        ),
        ("kernel void other(global int *out) { *out = 7; }", "other(out);"),
    ] {
        assert_eq!(result(before, body, |source| source), 7, "{before} {body}");
    }
}

#[test]
fn calls_share_their_arrays_when_together_they_would_not_fit() {
    let before = "int pick(int at) { int t[1000]; t[at] = at + 1; return t[at / 2 * 2 + at % 2]; }";
    assert_eq!(result(before, &"*out = pick(*out);".repeat(40), |source| source), 40);
}

#[test]
fn macros_say_what_is_true() {
    let holds = |test: &str, target, version| {
        let probe =
            Source::new(format!("#if {test}\nkernel void run() {{}}\n#endif")).options(version);
        Compilation::new(probe, target).unwrap().signatures().len() == 1
    };
    let lacking = "__opencl_c_pipes || __opencl_c_device_enqueue || __opencl_c_atomic_scope_all_devices \
                   || __NVPTX__ || cl_khr_mipmap_image || __opencl_c_ext_fp16_global_atomic_add";
    let present =
        "__OPENCL_VERSION__ == 300 && __ENDIAN_LITTLE__ && __IMAGE_SUPPORT__ && cl_khr_fp16";
    for version in ["-cl-std=CL1.2", "-cl-std=CL2.0", "-cl-std=CL3.0"] {
        assert!(holds(
            &format!("!({lacking}) && {present} && cl_khr_fp64"),
            Target::Nvidia,
            version
        ));
        assert!(!holds("cl_khr_fp64 || __opencl_c_fp64", Target::Gen12Lp, version));
    }
}

#[test]
fn an_unsupported_kernel_fails_alone() {
    let source = "kernel void good(global int *out) { *out = 1; }
        kernel void piped(read_only pipe int in, global int *out) { read_pipe(in, out); }
        extern global int elsewhere;
        kernel void linked(global int *out) { *out = elsewhere; }";
    let ctx = Context::open("cpu").unwrap();
    let program = ctx.build(Source::new(source).options("-cl-std=CL2.0")).wait().unwrap();
    program.dynamic_kernel("good").unwrap();
    for (name, words) in [
        ("piped", "source.cl:2: parameter `in` is a pipe"),
        ("linked", "source.cl:4: `elsewhere` is declared, but not defined"),
    ] {
        let error = program.dynamic_kernel(name).unwrap_err().to_string();
        assert!(error.contains(words) && program.warnings().contains(words), "{error}");
    }
    // OpenCL C 3.0 lacks the very words, so there the whole source fails.
    let error = ctx.build(source).wait().unwrap_err().to_string();
    assert!(
        error.contains("source.cl:2:") && error.ends_with("pipes are not supported"),
        "{error}"
    );
    let parent =
        "kernel void run() { enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{}); }";
    let error = ctx.build(parent).wait().unwrap_err().to_string();
    assert!(error.ends_with("enqueueing from a kernel is not supported"), "{error}");
}

fn check_exact_rounding(device: &str) {
    let ctx = Context::open(device).unwrap();
    let source =
        "kernel void run(global float *x) { x += get_global_id(0); *x = sqrt(*x) / (*x - 3); }";
    let source = Source::new(source).options("-cl-fp32-correctly-rounded-divide-sqrt");
    let program = match ctx.build(source).wait() {
        Err(error) => {
            return assert!(device == "sim-gen12" && error.to_string().contains("cannot honour"));
        }
        Ok(program) => program,
    };
    let inputs: Vec<f32> = (0..2000).map(|step| step as f32 * 0.731).collect();
    let (kernel, mut x) =
        (program.kernel::<(InOut<f32>,)>("run").unwrap(), ctx.svm_from(&inputs).unwrap());
    ctx.queue().launch(&kernel, inputs.len(), (&mut x,)).unwrap();
    assert_eq!(
        x.read().wait().unwrap(),
        Vec::from_iter(inputs.iter().map(|x| x.sqrt() / (x - 3.0)))
    );
}

#[test]
fn division_and_roots_can_be_correctly_rounded() {
    DEVICES.into_iter().for_each(check_exact_rounding);
}

#[test]
fn a_generic_pointer_tells_its_space() {
    let source = "kernel void run(global int *out) {
        int i = get_global_id(0), own, *p = 0;
        local int shared;
        for (int k = 0; k <= i; k++) {
            out[i] = (to_global(p) != 0) + 2 * (to_local(p) != 0) + 4 * (to_private(p) != 0)
                + 8 * (get_fence(p) == CLK_LOCAL_MEM_FENCE);
            p = k == 0 ? (int *)out : k == 1 ? (int *)&shared : &own;
        }
    }";
    for ctx in DEVICES.map(|device| Context::open(device).unwrap()) {
        assert_eq!(
            Launch::of(source, 4, &[&[9; 4]]).run(&ctx, VARIANTS[0]).unwrap(),
            [[0, 1, 10, 4]]
        );
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia() {
    check_variables("nvidia");
    check_exact_rounding("nvidia");
}
