// A 3 x 3 convolution over channels, with one flat index that is made from the group's id.
kernel void convolution_layer(global const float *in, global const float *weights, global float *out, int side,
                              int channels, int count)
{
    const int id = get_group_id(0) * get_local_size(0) + get_local_id(0);
    if (id >= count)
        return;
    const int x = id % side, y = id / side % side, filter = id / (side * side), pitch = side + 2;
    float sum = 0;
    for (int c = 0; c < channels; c++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++)
                sum += in[(c * pitch + y + dy) * pitch + x + dx] * weights[((filter * channels + c) * 3 + dy) * 3 + dx];
    out[id] = fmax(sum, 0.0f);
}
