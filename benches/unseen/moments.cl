// The mean and variance of each row, by a group's sums in local memory, and the row normalised.
kernel void moments(global const float4 *in, global float4 *out, local float2 *sums, int length)
{
    const int i = get_local_id(0), size = get_local_size(0), first = get_group_id(0) * length;
    float2 own = 0;
    for (int j = i; j < length; j += size) {
        const float4 v = in[first + j];
        own += (float2)(v.x + v.y + v.z + v.w, dot(v, v));
    }
    sums[i] = own;
    for (int half_size = size / 2; half_size > 0; half_size /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < half_size)
            sums[i] += sums[i + half_size];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const float mean = sums[0].x / (4 * length), scale = rsqrt(sums[0].y / (4 * length) - mean * mean);
    for (int j = i; j < length; j += size)
        out[first + j] = (in[first + j] - mean) * scale;
}
