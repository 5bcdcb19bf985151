// A 64-tap filter on a stream of samples, in double precision.
kernel void fir(global const double *in, constant double *taps, global double *out, int count)
{
    const int i = get_global_id(0);
    double sum = 0;
    for (int t = 0; t < count; t++)
        sum += taps[t] * in[i + t];
    out[i] = sum;
}
