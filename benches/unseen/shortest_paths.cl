// The min-plus square of a matrix of distances.
kernel void shortest_paths(global const int *in, global int *out, int n)
{
    const int from = get_global_id(0), to = get_global_id(1);
    int least = in[from * n + to];
    for (int via = 0; via < n; via++)
        least = min(least, in[from * n + via] + in[via * n + to]);
    out[from * n + to] = least;
}
