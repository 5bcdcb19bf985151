// The kernels of applications.rs, written with no thought for any one device or size.

// A decoder.

kernel void matvec(global const float *weights, int first_weight, global const float *x,
                   global float *out, int first_out, int columns) {
    int row = get_global_id(0);
    float sum = 0;
    for (int k = 0; k < columns; k++)
        sum += weights[first_weight + row * columns + k] * x[k];
    out[first_out + row] = sum;
}

kernel void attention_scores(global const float *query, global const float *keys, int first,
                             global float *scores, int length, int width, int head_size) {
    int t = get_global_id(0), head = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < head_size; k++)
        sum += query[head * head_size + k] * keys[first + t * width + head * head_size + k];
    scores[head * length + t] = sum * rsqrt((float)head_size);
}

kernel void softmax(global float *scores, int length) {
    global float *row = scores + get_group_id(0) * length;
    int first = get_local_id(0), step = get_local_size(0);
    float most = -INFINITY, total = 0;
    for (int t = first; t < length; t += step) most = fmax(most, row[t]);
    most = work_group_reduce_max(most);
    for (int t = first; t < length; t += step) total += row[t] = exp(row[t] - most);
    total = work_group_reduce_add(total);
    for (int t = first; t < length; t += step) row[t] /= total;
}

kernel void attention_values(global const float *scores, global const float *values, int first,
                             global float *out, int length, int width, int head_size) {
    int k = get_global_id(0), head = get_global_id(1);
    float sum = 0;
    for (int t = 0; t < length; t++)
        sum += scores[head * length + t] * values[first + t * width + head * head_size + k];
    out[head * head_size + k] = sum;
}

// Images.

kernel void blur(global const float *in, global float *out, int width, int height, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

kernel void sharpen(global const float *in, global const float *blurred, global uchar *out,
                    int width, float amount) {
    int at = get_global_id(1) * width + get_global_id(0);
    out[at] = convert_uchar_sat(255 * (in[at] + amount * (in[at] - blurred[at])));
}

// A scan and a sort.

kernel void scan_groups(global uint *data, global uint *totals, local uint *sums, int n) {
    int i = get_global_id(0), at = get_local_id(0), size = get_local_size(0);
    uint own = i < n ? data[i] : 0;
    sums[at] = own;
    for (int step = 1; step < size; step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint before = at >= step ? sums[at - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[at] += before;
    }
    if (i < n) data[i] = sums[at] - own;
    if (at == size - 1) totals[get_group_id(0)] = sums[at];
}

kernel void add_totals(global uint *data, global const uint *totals, int n) {
    int i = get_global_id(0);
    if (i < n) data[i] += totals[get_group_id(0)];
}

// Each key finds its place among those of the neighbouring run.
kernel void merge_runs(global const uint *in, global uint *out, int n, int run) {
    int i = get_global_id(0), start = i / (2 * run) * (2 * run);
    bool is_left = i - start < run;
    int other = min(is_left ? start + run : start, n), low = other, high = min(other + run, n);
    uint key = in[i];
    while (low < high) {
        int middle = (low + high) / 2;
        if (is_left ? in[middle] < key : in[middle] <= key) low = middle + 1;
        else high = middle;
    }
    out[(is_left ? i : i - run) + low - other] = key;
}

// A matrix product.

kernel void matmul(global const float *a, global const float *b, global float *c, int n, int depth) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < depth; k++) sum += a[row * depth + k] * b[k * n + column];
    c[row * n + column] = sum;
}
