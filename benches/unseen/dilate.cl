// The brightest pixel within a square, in a grey picture.
kernel void dilate(global const uchar *in, global uchar *out, int width, int height, int radius)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    uchar most = 0;
    for (int row = max(y - radius, 0); row <= min(y + radius, height - 1); row++)
        for (int column = max(x - radius, 0); column <= min(x + radius, width - 1); column++)
            most = max(most, in[row * width + column]);
    out[y * width + x] = most;
}
