// Runge-Kutta steps of many Lorenz systems.
static double3 slope(double3 p) { return (double3)(10 * (p.y - p.x), p.x * (28 - p.z) - p.y, p.x * p.y - 8.0 / 3 * p.z); }

kernel void lorenz(global double *points, int steps, double dt)
{
    double3 p = vload3(get_global_id(0), points);
    for (int i = 0; i < steps; i++) {
        const double3 a = slope(p), b = slope(p + dt / 2 * a), c = slope(p + dt / 2 * b), d = slope(p + dt * c);
        p += dt / 6 * (a + 2 * b + 2 * c + d);
    }
    vstore3(p, get_global_id(0), points);
}
