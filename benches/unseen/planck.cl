// A black body's power in a band, by the midpoint rule in double precision.
kernel void planck(global const double *temperature, global double *power, int steps)
{
    const size_t i = get_global_id(0);
    double sum = 0;
    for (int s = 0; s < steps; s++) {
        const double x = (s + 0.5) * 0.1;
        sum += x * x * x / (exp(x / temperature[i]) - 1) * cos(0.01 * x * temperature[i]);
    }
    power[i] = log(sum * sum);
}
