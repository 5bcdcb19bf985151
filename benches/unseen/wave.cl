// One step of the wave equation, to eighth order in space, in double precision.
kernel void wave(global const double *now, global double *other, constant double *weights, int width, int height)
{
    const int x = get_global_id(0), y = get_global_id(1), i = y * width + x;
    if (x < 4 || y < 4 || x >= width - 4 || y >= height - 4)
        return;
    double curve = weights[0] * now[i];
    for (int r = 1; r <= 4; r++)
        curve += weights[r] * (now[i - r] + now[i + r] + now[i - r * width] + now[i + r * width]);
    other[i] = 2 * now[i] - other[i] + 0.1 * curve;
}
