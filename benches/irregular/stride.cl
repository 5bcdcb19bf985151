// Partial sums by a grid-stride loop.
kernel void stride(global const float *a, global float *o, int n)
{
    float sum = 0;
    for (size_t i = get_global_id(0); i < n; i += get_global_size(0))
        sum += a[i];
    o[get_global_id(0)] = sum;
}
