// An American put on a binomial tree, with one group for each option.
kernel void binomial(global const float4 *options, global float *price, local float *values)
{
    const int i = get_local_id(0), steps = get_local_size(0) - 1;
    const float4 o = options[get_group_id(0)];
    const float dt = o.z / steps, move = 0.3f * sqrt(dt), up = exp(move), growth = exp(0.02f * dt);
    const float p = (growth - 1 / up) / (up - 1 / up);
    float spot = o.x * exp(move * (2 * i - steps));
    values[i] = fmax(o.y - spot, 0.0f);
    for (int step = steps; step > 0; step--) {
        barrier(CLK_LOCAL_MEM_FENCE);
        spot *= up;
        float value = 0;
        if (i < step)
            value = fmax((p * values[i + 1] + (1 - p) * values[i]) / growth, o.y - spot);
        barrier(CLK_LOCAL_MEM_FENCE);
        values[i] = value;
    }
    if (i == 0)
        price[get_group_id(0)] = values[0];
}
