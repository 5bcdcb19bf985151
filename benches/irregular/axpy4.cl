// A streaming update of float4s, with a ragged end.
kernel void axpy4(global const float4 *a, global float4 *o, int n)
{
    int i = get_global_id(0);
    if (i < n)
        o[i] = a[i] * 2.0f + o[i];
}
