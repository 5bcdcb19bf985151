// Local memory, collectives and atomics, in groups whose last thread is partly filled.
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable

kernel void run(global const uint *in, global uint *out)
{
    local uint reversed[100];
    local uchar bytes[100];
    local int lowest;
    const size_t i = get_global_id(0), l = get_local_id(0);
    const uint x = in[i];
    reversed[99 - l] = x;
    bytes[99 - l] = x >> 5;
    if (l == 0)
        lowest = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_min(&lowest, x);
    const uint sum = work_group_reduce_add(reversed[l] & 0xffff);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[32 + i] = reversed[l] + bytes[l] + lowest + sum;
    atomic_add(&out[x & 15], 1);
    atomic_max(&out[16 + (x & 3)], x);
    atomic_xor(&out[20], x);
    atomic_cmpxchg(&out[21], 0, 7);
    atom_add((global ulong *)&out[22], (ulong)x << 8);
}
