// One Jacobi step, with the row along the first axis.
kernel void relax(global const float *in, global float *out, int width)
{
    const int row = get_global_id(0) + 1, column = get_global_id(1) + 1, i = row * width + column;
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}
