// A sparse matrix with a fixed number of entries in each row, times a vector.
kernel void ell_product(global const int *columns, global const float *values, global const float *x, global float *y,
                        int rows, int per_row)
{
    const int row = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < per_row; j++)
        sum += values[j * rows + row] * x[columns[j * rows + row]];
    y[row] = sum;
}
