// A 256-point transform of each row, in local memory.
#define POINTS 256

kernel void fft_stage(global const float2 *in, global float2 *out)
{
    local float2 data[2][POINTS];
    const int i = get_local_id(0), row = get_group_id(0) * POINTS;
    data[0][i] = in[row + i];
    data[0][i + POINTS / 2] = in[row + i + POINTS / 2];
    int from = 0;
    for (int span = 1; span < POINTS; span *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int k = i & (span - 1), to = (i << 1) - k;
        const float angle = -M_PI_F * k / span;
        const float2 a = data[from][i], b = data[from][i + POINTS / 2], w = (float2)(cos(angle), sin(angle));
        const float2 turned = (float2)(b.x * w.x - b.y * w.y, b.x * w.y + b.y * w.x);
        from ^= 1;
        data[from][to] = a + turned;
        data[from][to + span] = a - turned;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[row + i] = data[from][i];
    out[row + i + POINTS / 2] = data[from][i + POINTS / 2];
}
