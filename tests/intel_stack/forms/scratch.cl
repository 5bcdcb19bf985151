// A private array, and more live values than there are registers.
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void run(global const uint *in, global uint *out)
{
    const size_t i = get_global_id(0);
    uint table[512], live[160];
    for (uint k = 0; k < 512; k++)
        table[k] = in[k] ^ (uint)i;
#pragma unroll
    for (uint k = 0; k < 160; k++)
        live[k] = in[i + k];
    for (uint round = 0; round < (in[i] & 3); round++) {
#pragma unroll
        for (uint k = 0; k < 160; k++)
            live[k] += live[(k + 77) % 160] >> 1;
    }
    uint sum = table[in[i] & 511];
#pragma unroll
    for (uint k = 0; k < 160; k++)
        sum = sum * 3 + live[k];
    out[i] = sum;
}
