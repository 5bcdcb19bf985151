//! What vendors' compilers accept builds here, and means the same.

use std::fs;

use cruller::{Compilation, Context, FaultKind, InOut, Source, Target};

use crate::support::{Launch, VARIANTS, on_every_device};

/// What a kernel `run` leaves in four `ulong`s, on the CPU.
fn results(source: impl Into<Source>) -> cruller::Result<Vec<u64>> {
    let ctx = Context::open("cpu")?;
    let kernel = ctx.build(source).wait()?.kernel::<(InOut<u64>,)>("run")?;
    let mut out = ctx.svm(4)?;
    ctx.queue().launch(&kernel, 1, (&mut out,))?.wait()?;
    Ok(out.read().wait()?.to_vec())
}

fn error(source: impl Into<Source>) -> String {
    Compilation::new(source, Target::Nvidia).unwrap_err().to_string()
}

const OLDER: &str = "int ctz(uint x) { return 7; }
    int sum(const int pair[2]) { return pair[0] + pair[1]; }
    typedef struct { int pair[2]; } Pair;
    int through(Pair *p) { return sum(p->pair); }
    kernel void run(global ulong *out) { Pair p = {{1, 2}}; out[0] = ctz(1u) + through(&p); out[1] = __OPENCL_C_VERSION__; }";

#[test]
fn a_source_that_is_only_valid_as_1_2_builds() {
    assert_eq!(results(OLDER).unwrap(), [10, 120, 0, 0]);
    assert_eq!(
        results("kernel void run(global ulong *out) { *out = __OPENCL_C_VERSION__; }").unwrap()[0],
        300
    );
    assert!(error(Source::new(OLDER).options("-cl-std=CL3.0")).contains("error"));
}

#[test]
fn errors_are_those_of_the_version_that_is_meant() {
    let older = error(format!("{OLDER} kernel void k() {{ typo; }}"));
    assert!(older.contains("typo") && older.contains("1 error"), "{older}");
    let newer =
        error("kernel void k(global int *p) { *p = work_group_reduce_add(typo) + ctz(1); }");
    assert!(newer.contains("typo") && newer.contains("1 error"), "{newer}");
}

#[test]
fn long_long_has_64_bits() {
    let source = "#define WIDE(x) x ## ULL
        #define twice(x) twice(2 * (x))
        #define TRIPS 2
        unsigned long long (twice)(long long int x) { return x; }
        kernel void run(global unsigned long long *out) {
            out[0] = sizeof(long long) + sizeof(1LL) + sizeof(18446744073709551615);
            out[1] = ~WIDE(0) >> 1;
            #pragma unroll TRIPS
            for (int LL = 0; LL < 2; LL++) out[2] += twice(LL + N);
            out[3] = rotate(1ULL, 63ULL) + sub_group_ballot(1).x;
        }";
    let found = results(Source::new(source).options("-D N=3ll -Werror")).unwrap();
    assert_eq!(found, [24, u64::MAX >> 1, 14, (1 << 63) + 1]);
}

#[test]
fn long_long_in_a_header_on_disk_has_64_bits_and_its_faults_their_lines() {
    let folder = tempfile::tempdir().unwrap();
    let header = "\r\nvoid set(global ulong *out, int i) { out[i] = -1ULL >> 60; }";
    fs::write(folder.path().join("wide é.h"), header).unwrap();
    let source = |index: u32| {
        let text = format!(
            "#include \"wide é.h\"\nkernel void run(global ulong *out) {{ set(out, {index}); }}"
        );
        Source::new(text).name(folder.path().join("k.cl").to_str().unwrap())
    };
    assert_eq!(results(source(0)).unwrap()[0], 15);
    let fault = results(source(4)).unwrap_err().to_string();
    assert!(fault.contains("wide é.h:2:") && fault.contains("out[i] = -1"), "{fault}");
}

#[test]
fn a_source_may_have_its_own_wide_atomic() {
    let source =
        "ulong atomic_add(volatile global ulong *p, ulong x) { return atom_add(p, 2 * x); }
        kernel void run(global ulong *out) { atomic_add(out, 4); }";
    assert_eq!(results(source).unwrap()[0], 8);
}

#[test]
fn options_that_change_no_result_are_ignored() {
    let source = Source::new("kernel void run(global ulong *out) { out; *out = N; }");
    let options =
        "-O3 -cl-nv-verbose -cl-nv-maxrregcount=32 -cl-intel-gtpin-rera -Wall -DN=1 -UN -DN=2";
    assert_eq!(results(source.clone().options(options)).unwrap()[0], 2);
    assert!(error(source.clone().options("-DN=1 -Werror")).contains("unused"));
    assert!(
        results(source.clone().options("-DN=1 -Werror -Wno-unused-value -Wno-such-warning"))
            .is_ok()
    );
    assert!(error(source.options("-fshort-enums")).contains("not a supported"));
}

fn wide_atomics(ctx: &Context) {
    let source = "kernel void run(global ulong *wide, global uint *narrow) {
        local long least;
        least = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        const int i = get_global_id(0);
        atomic_add(wide, 1ul << 32);
        atomic_cmpxchg((volatile global ulong *)wide + 1, i ? 1 : 0, i ? 1 : 5ul << 32);
        atomic_min(&least, -i);
        atomic_inc(narrow);
        barrier(CLK_LOCAL_MEM_FENCE);
        narrow[1] = -least;
    }";
    let launch = Launch::of(source, 8, &[&[0; 4], &[0; 2]]);
    assert_eq!(launch.run(ctx, VARIANTS[0]).unwrap(), [vec![0, 8, 0, 5], vec![8, 7]]);
}

/// A kernel's body, and what it leaves in `out` or how it faults, with `in` holding 1 to 4.
const STRAY_READS: [(&str, Result<[u32; 4], FaultKind>); 10] = [
    ("out[i] = in[i - 1] + in[i + 2];", Ok([3, 5, 2, 3])),
    ("int4 v = vload4(0, in + i); out[i] = v.x + v.y + v.z + v.w;", Ok([10, 9, 7, 4])),
    ("int s = 0; for (int k = i; k < 100; k++) s += in[k]; out[i] = s;", Ok([10, 9, 7, 4])),
    ("int t[2] = {5, 6}; out[i] = t[in[i] - 1] + t[7];", Ok([5, 6, 0, 0])),
    ("out[i] = ((volatile global const int *)in)[2 * i] + in[1ul << 40];", Ok([1, 3, 0, 0])),
    ("out[i] = *(global const int *)((global const char *)in + 16 + i);", Ok([0; 4])),
    ("out[i] = *(global const int *)((global const char *)in + i);", Err(FaultKind::Misaligned)),
    ("out[i + 1] = 1;", Err(FaultKind::StoreOutOfBounds)),
    ("out[i] = atomic_or(out + 4, 0);", Err(FaultKind::StoreOutOfBounds)),
    ("out[i] = *(global int *)0;", Err(FaultKind::WildPointer)),
];

fn stray_reads_give_zero_on_request(ctx: &Context) {
    for (body, expected) in STRAY_READS {
        let source = format!(
            "kernel void run(global int *out, global const int *in) {{ int i = get_global_id(0); {body} }}"
        );
        let launch = Launch::of(&source, 4, &[&[9; 4], &[1, 2, 3, 4]]);
        assert!(launch.run(ctx, VARIANTS[0]).is_err(), "{body}");
        let launch = Launch { options: "-cl-zero-stray-reads", ..launch };
        let outcomes = VARIANTS.into_iter().chain([""]).map(|variant| launch.run(ctx, variant));
        for outcome in outcomes.chain([launch.interpret(ctx)]) {
            assert_eq!(outcome.map(|mut all| all.remove(0)), expected.map(Vec::from), "{body}");
        }
    }
}

on_every_device!(wide_atomics, stray_reads_give_zero_on_request);
