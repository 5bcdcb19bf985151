// For each 8 x 8 block, the shift within a small window that best matches the last frame.
kernel void block_match(global const uchar *now, global const uchar *before, global int *best, int width)
{
    const int x = get_global_id(0) * 8 + 8, y = get_global_id(1) * 8 + 8;
    uint least = UINT_MAX;
    int where = 0;
    for (int dy = -4; dy < 4; dy++) {
        for (int dx = -4; dx < 4; dx++) {
            uint sum = 0;
            for (int row = 0; row < 8; row++)
                for (int column = 0; column < 8; column++)
                    sum += abs_diff(now[(y + row) * width + x + column], before[(y + dy + row) * width + x + dx + column]);
            if (sum < least) {
                least = sum;
                where = dy * 8 + dx;
            }
        }
    }
    best[get_global_id(1) * get_global_size(0) + get_global_id(0)] = where;
}
