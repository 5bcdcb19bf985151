// Colours each pixel by how quickly its point escapes, smoothed so that no bands show.
kernel void mandelbrot(global uchar4 *pixels, float2 centre, float span, int max_steps)
{
    int x = get_global_id(0), y = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    float2 c = centre + (float2)(x - width / 2, height / 2 - y) * (span / width);

    float2 z = 0.0f;
    int steps = 0;
    while (steps < max_steps && dot(z, z) < 256.0f) {
        z = (float2)(z.x * z.x - z.y * z.y, 2.0f * z.x * z.y) + c;
        steps++;
    }

    float3 colour = 0.0f;
    if (steps < max_steps) {
        float escape = steps + 4.0f - log2(log2(dot(z, z)));
        colour = 0.5f + 0.5f * cos(0.6f * sqrt(escape) + (float3)(3.0f, 3.6f, 4.0f));
    }
    pixels[y * width + x] = (uchar4)(convert_uchar3_sat(255.0f * colour), 255);
}
