// The product of a matrix with its transpose, with the row along the first axis.
kernel void syrk(global const float *a, global float *c, int n, int depth)
{
    const int row = get_global_id(0), column = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < depth; k++)
        sum += a[k * n + row] * a[k * n + column];
    c[row * n + column] = sum;
}
