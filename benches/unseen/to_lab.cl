// sRGB bytes to CIE Lab.
static float3 linear(float3 c) { return select(pow((c + 0.055f) / 1.055f, (float3)2.4f), c / 12.92f, c <= 0.04045f); }
static float bend(float t) { return t > 0.008856f ? cbrt(t) : 7.787f * t + 16.0f / 116; }

kernel void to_lab(global const uchar *rgb, global float4 *lab)
{
    const float3 c = linear(convert_float3(vload3(get_global_id(0), rgb)) / 255);
    const float x = bend(dot(c, (float3)(0.4339f, 0.3762f, 0.1899f))), y = bend(dot(c, (float3)(0.2126f, 0.7152f, 0.0722f)));
    const float z = bend(dot(c, (float3)(0.0177f, 0.1095f, 0.8728f)));
    lab[get_global_id(0)] = (float4)(116 * y - 16, 500 * (x - y), 200 * (y - z), 1);
}
