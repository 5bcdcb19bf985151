// One step of a cloth whose nodes are joined to their eight neighbours by springs.
kernel void cloth(global const float4 *position, global const float4 *velocity, global float4 *next, int side, float dt)
{
    const int x = get_global_id(0), y = get_global_id(1);
    const float4 own = position[y * side + x];
    float4 force = (float4)(0, -9.8f, 0, 0);
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            if ((dx || dy) && x + dx >= 0 && x + dx < side && y + dy >= 0 && y + dy < side) {
                const float4 d = position[(y + dy) * side + x + dx] - own;
                force += 50 * (length(d) - (dx && dy ? 1.414f : 1)) * normalize(d);
            }
        }
    }
    next[y * side + x] = own + dt * (velocity[y * side + x] + dt * force);
}
