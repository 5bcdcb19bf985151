// Adds each particle's charge to the cell of a 64 x 64 grid that it is in.
kernel void deposit(global const float4 *particles, global int *cells)
{
    const float4 p = particles[get_global_id(0)];
    atomic_add(&cells[(int)(p.y * 64) % 64 * 64 + (int)(p.x * 64) % 64], (int)(p.w * 100));
}
