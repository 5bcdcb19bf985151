// Rotates a picture, with bilinear sampling.
kernel void warp(global const uchar4 *in, global uchar4 *out, int width, int height, float cosine, float sine)
{
    const int x = get_global_id(0), y = get_global_id(1);
    const float dx = x - width / 2, dy = y - height / 2;
    const float u = cosine * dx - sine * dy + width / 2, v = sine * dx + cosine * dy + height / 2;
    const int left = floor(u), top = floor(v);
    float4 colour = 0;
    if (left >= 0 && top >= 0 && left < width - 1 && top < height - 1) {
        global const uchar4 *p = in + top * width + left;
        colour = mix(mix(convert_float4(p[0]), convert_float4(p[1]), u - left),
                     mix(convert_float4(p[width]), convert_float4(p[width + 1]), u - left), v - top);
    }
    out[y * width + x] = convert_uchar4_sat_rte(colour);
}
