// Harris's measure of corners, over a 5 x 5 window.
kernel void corners(read_only image2d_t in, write_only image2d_t out)
{
    const sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    float xx = 0, xy = 0, yy = 0;
    for (int dy = -2; dy <= 2; dy++) {
        for (int dx = -2; dx <= 2; dx++) {
            const int2 p = at + (int2)(dx, dy);
            const float across = read_imagef(in, edge, p + (int2)(1, 0)).x - read_imagef(in, edge, p - (int2)(1, 0)).x;
            const float down = read_imagef(in, edge, p + (int2)(0, 1)).x - read_imagef(in, edge, p - (int2)(0, 1)).x;
            xx += across * across, xy += across * down, yy += down * down;
        }
    }
    write_imagef(out, at, xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy));
}
