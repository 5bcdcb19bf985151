// Kernels that give each fault of faults.toml something to break.

kernel void gather(global int *out, global const int *in)
{
    int i = get_global_id(0);
    out[i] = in[in[i]] + in[in[i] + 1] + vload3(in[i], in).z + vload3(i, in).x;
}

kernel void vectors(global int4 *out, global const int *in, global const long *wide)
{
    int i = get_global_id(0);
    long3 three = vload3(in[i], wide);
    out[i] = vload4(in[i], in) + (int)(three.x + three.y + three.z);
}

kernel void bytes(global int *out, global const uchar *in, global const short2 *pairs)
{
    int i = get_global_id(0);
    out[i] = *(global const int *)(in + out[i]) + pairs[out[i]].x;
}

kernel void never_taken(global int *out, constant int *fixed)
{
    int i = get_global_id(0);
    if (out[i] == 1) *(global int *)(ulong)fixed = 1;
    if (out[i] == 2) *(global int *)0 = 1;
}

kernel void discarded(global int *out, global const int *in)
{
    int i = get_global_id(0), value = in[out[i]];
    if (in[i] > 1) out[i] = value;
}

kernel void guarded(global int *out, global const int *in, int n)
{
    int i = get_global_id(0);
    if (i < n) {
        int left = i > 0 ? in[i - 1] : 0;
        if (in[i] > 0) out[i] = left;
    }
}

kernel void uniform_load(global int *out, global const int *in)
{
    int i = get_global_id(0);
    out[i] = out[i] > 0 ? in[in[0]] : 0;
}

kernel void triangle(global int *out, global const int *in, int n)
{
    int i = get_global_id(0), sum = 0;
    for (int k = i; k < n; k++) sum = 3 * sum + in[k];
    for (int k = i; k != 0 && in[k - 1] > 0; k--) sum++;
    out[i] = sum;
}

kernel void rows(global int *out, global const int *in, int n)
{
    int x = get_global_id(0), sum = 0;
    for (int k = 0; k < n; k++) sum = 3 * sum + in[k * 32 + x];
    out[x] = sum;
}

kernel void wrapping(global int *out, global const int *in)
{
    int i = get_global_id(0);
    out[i] = in[4 * out[i] & 12] + in[(uchar)out[i] * 2];
    uint at = 4 * (uint)out[i];
    if (at < 512) out[i] += in[at];
}

kernel void shared(global int *out, global const int *in)
{
    local char flags[3];
    local int tile[21], more[21];
    int l = get_local_id(0), own[50], kept = in[l];
    own[kept] = flags[kept] = 1;
    if (kept) tile[l] = kept;
    if (l > 2) more[l - 3 + kept] = kept;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[l] = tile[20 - l] + more[l] + flags[kept] + own[in[kept]] + kept;
}

kernel void whole_tiles(global int *out, global const int *in)
{
    int l = get_local_id(0), kept = in[l];
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[l] = kept;
}

// The last vector of 4 or 8 lanes ends one element past the array.
kernel void one_short(global int *out, global const int *in)
{
    local int tile[23];
    int l = get_local_id(0);
    if (in[l]) tile[l] = l;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[l] = tile[22 - l];
}

kernel void mixed_widths(global int *out)
{
    int i = get_global_id(0);
    char own[71] __attribute__((aligned(4)));
    *(int *)own = i;
    own[out[i]] = 1;
    out[i] = own[out[i] + 1];
}

kernel void histogram(global int *bins, global const int *in)
{
    atomic_inc(bins + in[get_global_id(0)]);
}

kernel void wide_sum(global long *out)
{
    out[get_global_id(0)] = work_group_scan_inclusive_add(out[get_global_id(0)]);
}

/*!
[config]
name: planted
build_options: -cl-std=CL2.0
dimensions: 1

[test]
name: gather
kernel_name: gather
global_size: 19 0 0
arg_in: 0 buffer int[19] repeat 0
arg_in: 1 buffer int[99] repeat 1

[test]
name: vectors
kernel_name: vectors
global_size: 16 0 0
arg_in: 0 buffer int[64] repeat 0
arg_in: 1 buffer int[64] repeat 1
arg_in: 2 buffer long[9] repeat 1

[test]
name: bytes
kernel_name: bytes
global_size: 16 0 0
arg_in: 0 buffer int[16] repeat 0
arg_in: 1 buffer uchar[9] repeat 1
arg_in: 2 buffer short[2] repeat 1

[test]
name: never_taken
kernel_name: never_taken
global_size: 16 0 0
arg_in: 0 buffer int[16] repeat 0
arg_in: 1 buffer int[4] repeat 1

[test]
name: discarded
kernel_name: discarded
global_size: 16 0 0
arg_in: 0 buffer int[16] repeat 0
arg_in: 1 buffer int[16] repeat 1

[test]
name: guarded
kernel_name: guarded
global_size: 64 0 0
arg_in: 0 buffer int[61] repeat 0
arg_in: 1 buffer int[61] repeat 1
arg_in: 2 int 61

[test]
name: uniform_load
kernel_name: uniform_load
global_size: 64 0 0
arg_in: 0 buffer int[64] repeat 0
arg_in: 1 buffer int[4] repeat 1

[test]
name: triangle
kernel_name: triangle
global_size: 48 0 0
arg_in: 0 buffer int[64] repeat 0
arg_in: 1 buffer int[61] repeat 1
arg_in: 2 int 61

[test]
name: rows
kernel_name: rows
global_size: 32 0 0
arg_in: 0 buffer int[32] repeat 0
arg_in: 1 buffer int[8192] repeat 1
arg_in: 2 int 256

[test]
name: wrapping
kernel_name: wrapping
global_size: 16 0 0
arg_in: 0 buffer int[16] repeat 0
arg_in: 1 buffer int[512] repeat 0

[test]
name: shared
kernel_name: shared
global_size: 21 0 0
local_size: 21 0 0
arg_in: 0 buffer int[21] repeat 0
arg_in: 1 buffer int[21] repeat 1

[test]
name: whole_tiles
kernel_name: whole_tiles
global_size: 32 0 0
local_size: 32 0 0
arg_in: 0 buffer int[32] repeat 0
arg_in: 1 buffer int[32] repeat 1

[test]
name: one_short
kernel_name: one_short
global_size: 23 0 0
local_size: 23 0 0
arg_in: 0 buffer int[23] repeat 0
arg_in: 1 buffer int[23] repeat 1

[test]
name: mixed_widths
kernel_name: mixed_widths
global_size: 16 0 0
arg_in: 0 buffer int[16] repeat 0

[test]
name: histogram
kernel_name: histogram
global_size: 65536 0 0
arg_in: 0 buffer int[16] repeat 0
arg_in: 1 buffer int[65536] repeat 1

[test]
name: wide_sum
kernel_name: wide_sum
global_size: 64 0 0
local_size: 64 0 0
arg_in: 0 buffer long[64] repeat 1
!*/
