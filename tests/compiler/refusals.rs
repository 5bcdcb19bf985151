//! Sources that clang accepts but that cannot run safely, or pass a limit, are build errors.

use cruller::{Compilation, Source, Target};

fn message(source: impl Into<Source>, target: Target) -> String {
    let compiled = Compilation::new(source, target).and_then(|compilation| compilation.code("run"));
    compiled.map(|_| ()).expect_err("the source was accepted").to_string()
}

#[test]
fn what_cannot_be_checked_is_named_with_its_line() {
    let pointers = "#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable\n";
    for (before, body, reason) in [
        ("", r#"__asm__ volatile("trap;");"#, "inline assembly"),
        (
            "int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }",
            "*out = f(*out);",
            "recursion",
        ),
        ("", "*out = __nvvm_read_ptx_sreg_tid_x();", "not supported"),
        ("", "int *p = __builtin_alloca(*out); *p = 1;", "alloca"),
        ("", "int t[1 << 28]; t[*out] = 1;", "private memory has 65536"),
        ("", "local int t[1 << 28]; t[*out] = 1;", "local memory has"),
        ("int missing(int);", "*out = missing(1);", "`missing` is not defined"),
        // One of the builtins' own helpers has this name and type.
        (
            "int linear_id(int, int, int);",
            "*out = linear_id(1, 2, 3);",
            "`linear_id` is not defined",
        ),
        (
            "int __attribute__((overloadable)) lane_local_id(int);",
            "*out = lane_local_id(9);",
            "is not defined",
        ),
        ("", "__builtin_trap();", "`trap` is not supported"),
        (pointers, "((void (*)(void))(ulong)*out)();", "pointers"),
    ] {
        let text = message(
            format!("{before}\nkernel void run(global int *out) {{\n{body}\n}}"),
            Target::X86V3,
        );
        assert!(text.contains(reason) && text.contains("source.cl:"), "{body}: {text}");
    }
}

#[test]
fn a_source_error_has_its_file_and_line() {
    let source = Source::new("\u{feff}// café\r\nkernel void run() {\r\n    oops;\r\n}")
        .name("my \"dir\"/é.cl");
    let text = message(source, Target::Nvidia);
    assert!(
        text.contains("my \"dir\"/é.cl:3:5: error: use of undeclared identifier 'oops'"),
        "{text}"
    );
}

#[test]
fn double_is_refused_where_the_hardware_has_none() {
    let text = message("kernel void run(global double *x) { *x += 1; }", Target::Gen12Lp);
    assert!(text.contains("double") && text.contains("source.cl:1"), "{text}");
}

#[test]
fn sources_that_would_grow_without_bound_are_refused() {
    let doubling: String = (1..40)
        .map(|n| format!("int f{n}(int x) {{ return f{0}(x) + f{0}(x + 1); }}\n", n - 1))
        .collect();
    let source = format!(
        "int f0(int x) {{ return x; }}\n{doubling}kernel void run(global int *x) {{ *x = f39(*x); }}"
    );
    assert!(message(source, Target::X86V3).contains("once its calls are inlined"));

    let exits = "if (++x[1] > x[0]) return;\n".repeat(2000);
    let text = message(format!("kernel void run(global int *x) {{ {exits} }}"), Target::X86V3);
    assert!(text.contains("nested more than"), "{text}");
}

#[test]
fn arrays_that_are_too_large_together_are_refused() {
    let source = "kernel void run(global int *x) { int a[10000], b[10000]; a[x[0]] = b[x[1]] = 1; *x = a[x[2]] + b[x[3]]; }";
    assert!(message(source, Target::Nvidia).contains("private arrays take 80000 bytes"));
}

#[test]
fn a_local_array_that_is_too_large_refuses_only_its_own_kernel() {
    let source = "kernel void run(global int *x) { local int t[1 << 20]; t[*x] = 1; *x = t[x[1]]; }
        kernel void other(global int *x) { local int t[4]; *x = !to_local(*x ? (int *)t : (int *)x); }";
    let compilation = Compilation::new(source, Target::Gen9).unwrap();
    assert!(!compilation.code("other").unwrap().is_empty());
    assert!(message(source, Target::Gen9).contains("`t` takes 4194304 bytes"));
}
