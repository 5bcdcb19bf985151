// C = alpha A B + beta C in double precision, for sizes that are not round.
kernel void dgemm(global const double *a, global const double *b, global double *c, int m, int n, int depth,
                  double alpha, double beta)
{
    const int j = get_global_id(0), i = get_global_id(1);
    if (i >= m || j >= n)
        return;
    double sum = 0;
    for (int k = 0; k < depth; k++)
        sum += a[i * depth + k] * b[k * n + j];
    c[i * n + j] = alpha * sum + beta * c[i * n + j];
}
