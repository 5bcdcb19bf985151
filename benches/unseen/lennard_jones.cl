// Forces between each atom and those in its list of neighbours.
kernel void lennard_jones(global const float4 *position, global const int *neighbours, global float4 *force,
                          int count, int atoms, float cutoff)
{
    const int i = get_global_id(0);
    const float4 own = position[i];
    float4 total = 0;
    for (int j = 0; j < count; j++) {
        const float4 other = position[neighbours[j * atoms + i]];
        const float3 d = own.xyz - other.xyz;
        const float square = dot(d, d) + 0.1f;
        if (square < cutoff) {
            const float inverse = 1 / square, sixth = inverse * inverse * inverse;
            total.xyz += d * (inverse * sixth * (1.5f * sixth - 2));
        }
    }
    force[i] = total;
}
