// Floating point whose results are exactly specified: division, roots, rounding and conversions.
kernel void run(global const uint *in, global uint *out)
{
    const size_t i = get_global_id(0);
    const int n = in[i];
    const float a = as_float(n & 0xbfffffff) * 1000.0f, b = (in[i + 128] >> 8) * 0x1p-12f + 0.5f;
    out += 16 * i;
    vstore4(as_uint4((float4)(a / b, sqrt(b), fma(a, b, b), fmin(a, b))), 0, out);
    vstore4(as_uint4((float4)(floor(-b), ceil(b), rint(b), trunc(-b))), 1, out);
    vstore3(as_uint3((float3)(convert_float_rtz(n), convert_float_rtp(n), convert_float_rtn(n))), 0, out + 8);
    out[11] = convert_int_sat_rte(b * 1e6f) + convert_uchar_sat(a);
    out[12] = as_uint((float)((long)n * in[i + 128]));
    out[13] = (long)(b * -1e9f) >> 8;
    vstore_half(b, 0, (global half *)(out + 14));
    vstore_half_rtz(a, 1, (global half *)(out + 14));
    out[15] = as_uint(vload_half(0, (global half *)(out + 14)));
}
