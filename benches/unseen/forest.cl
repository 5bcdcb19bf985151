// The mean answer of complete decision trees.
kernel void forest(global const float *samples, global const int *feature, global const float *threshold,
                   global float *answer, int features, int trees, int depth)
{
    global const float *sample = samples + get_global_id(0) * features;
    float sum = 0;
    for (int tree = 0; tree < trees; tree++) {
        const int first = tree << (depth + 1);
        int node = 1;
        for (int level = 0; level < depth; level++)
            node = 2 * node + (sample[feature[first + node]] > threshold[first + node]);
        sum += threshold[first + node];
    }
    answer[get_global_id(0)] = sum / trees;
}
