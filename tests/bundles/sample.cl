// The source of the stored bundles. Between them, the kernels use each part of a kernel's description.

kernel void saxpy(float a, global const float *x, global float *y) {
    size_t i = get_global_id(0);
    y[i] = a * x[i] + y[i];
}

typedef struct { uchar shift; uint scale; } Weighting;
constant uint PRIMES[4] = {2, 3, 5, 7};

kernel void weigh(Weighting by, global const uint *in, global uint *sums, local uint *parts) {
    uint item = get_local_id(0);
    parts[item] = (in[get_global_id(0)] * PRIMES[item % 4] * by.scale) << by.shift;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        for (uint other = 0; other < get_local_size(0); other++) sums[get_group_id(0)] += parts[other];
    }
}

kernel void pick(read_only image2d_t from, global uint *to) {
    to[0] = read_imageui(from, (int2)(1, 1)).x;
}
