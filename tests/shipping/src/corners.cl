// Declarations that are awkward to spell in Rust.

typedef union { float real; uint bits; } Either;
typedef struct __attribute__((packed)) { uchar tag; uint value; } Packed;
struct Kernels {
    char type;
    struct { short self[2][3]; } inner;
    Either either;
    half2 $halves;
};

kernel void match(struct Kernels fn, global struct Kernels *queue, local float4 *grid, uchar3 None) {
    *queue = fn;
    queue->type += None.z;
}

kernel void try_from(global const Packed *in, global void *out) { *(global uint *)out = in->value; }

kernel void many(global int *sum, int a, int b, int c, int d, int e, int f, int g, int h, int i,
                 int j, int k, int l, int m, int n, int o, long p) {
    *sum = a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p;
}

kernel void copy(read_only image2d_t from, sampler_t sampler, global float *to) {
    *to = read_imagef(from, sampler, (int2)(1, 0)).x;
}

typedef struct Link { global struct Link *next; global float *weight; } Link;
kernel void second(global const Link *link, global float *to) { *to = *link->next->weight; }

kernel void nothing() {}
