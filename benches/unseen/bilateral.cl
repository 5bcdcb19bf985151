// An edge-preserving blur of an RGBA picture.
kernel void bilateral(global const float4 *in, global float4 *out, int width, int height, int radius, float sigma)
{
    const int x = get_global_id(0), y = get_global_id(1);
    const float4 centre = in[y * width + x];
    float4 sum = 0;
    float total = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            const float4 p = in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
            const float4 d = p - centre;
            const float weight = exp(-dot(d, d) / sigma - (dx * dx + dy * dy) * 0.1f);
            sum += weight * p;
            total += weight;
        }
    }
    out[y * width + x] = sum / total;
}
