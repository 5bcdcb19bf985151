// Doubles, whose division and square root are sequences of madm steps.
kernel void run(global const long *in, global double *out)
{
    const size_t i = get_global_id(0);
    const double a = in[i] * 0x1p-40, b = fabs(in[i + 128] * 0x1p-70), uniform = in[0];
    out += 8 * i;
    vstore4((double4)(a / b, sqrt(b), fma(a, uniform, b), uniform / in[1]), 0, out);
    vstore4((double4)(floor(a), (float)a, (long)a + (int)a, a < b ? a / 1e300 : fmax(a, b)), 1, out);
}
