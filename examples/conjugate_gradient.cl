// The matrix, as a stencil: minus the Laplacian.
kernel void laplace(global const float *x, int side, global float *ax)
{
    int i = get_global_id(1) * side + get_global_id(0);
    ax[i] = 4 * x[i] - x[i - 1] - x[i + 1] - x[i - side] - x[i + side];
}

kernel void blend(float a, global const float *x, float b, global float *y)
{
    size_t i = get_global_id(0);
    y[i] = a * x[i] + b * y[i];
}

// Each work-group sums one row's products.
kernel void row_dots(global const float *a, global const float *b, global float *sums)
{
    float sum = work_group_reduce_add(a[get_global_id(0)] * b[get_global_id(0)]);
    if (get_local_id(0) == 0)
        sums[get_group_id(0)] = sum;
}
