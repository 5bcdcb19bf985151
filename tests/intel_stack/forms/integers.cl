// Integers of every width, with the operations that Gen12LP has to emulate.
kernel void run(global const ulong *in, global ulong *out)
{
    const size_t i = get_global_id(0);
    const ulong a = in[i], b = in[i + 128] >> (i & 63) | 1;
    const uint x = a, y = b;
    out += 8 * i;
    out[0] = a * b + (a >> 7) - ((long)a >> (x & 63));
    out[1] = a / b ^ (long)a % (long)(b >> 1 | 1);
    out[2] = mul_hi(a, b) + rotate(a, b) + clz(b);
    out[3] = upsample(x / y + x % 1000, (uint)((int)x / (int)(y >> 9 | 1)));
    out[4] = upsample(mul_hi(x, y), (uint)mul_hi((int)x, (int)y));
    out[5] = upsample(rotate(x, y) + popcount(x), add_sat(x, y) ^ hadd(x, y));
    out[6] = as_ulong(add_sat(as_char8(a), as_char8(b)) * min(as_char8(a), as_char8(b)));
    out[7] = as_ulong(mul_hi(as_short4(a), as_short4(b)) + (as_short4(a) >> (short)3));
    // Gen12LP has an instruction for this sum.
    const int4 products = convert_int4(as_char4(x)) * convert_int4(as_uchar4(y));
    out[7] ^= products.x + products.y + products.z + products.w + (int)(a >> 32);
}
