// A Gaussian kernel density estimate at each point, as a logarithm.
kernel void density(global const float2 *points, global const float2 *samples, global float *out, int count, float width)
{
    const float2 p = points[get_global_id(0)];
    float sum = 0;
    for (int i = 0; i < count; i++) {
        const float d = distance(p, samples[i]) / width;
        sum += exp(-0.5f * d * d);
    }
    out[get_global_id(0)] = log1p(sum / count);
}
