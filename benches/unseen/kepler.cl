// Solves Kepler's equation by Newton's method, in double precision.
kernel void kepler(global const double2 *orbits, global double *anomaly)
{
    const double2 o = orbits[get_global_id(0)];
    double e = o.x, step;
    int rounds = 0;
    do {
        step = (e - 0.8 * o.y * sin(e) - o.x) / (1 - 0.8 * o.y * cos(e));
        e -= step;
    } while (fabs(step) > 1e-12 && ++rounds < 30);
    anomaly[get_global_id(0)] = 2 * atan(sqrt((1 + o.y) / (1 - 0.8 * o.y)) * tan(e / 2));
}
