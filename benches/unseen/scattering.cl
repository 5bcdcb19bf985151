// The amplitude scattered in each direction by a cloud of atoms.
kernel void scattering(global const float4 *directions, constant float4 *atoms, global float2 *amplitude, int count)
{
    const float4 q = directions[get_global_id(0)];
    float2 sum = 0;
    for (int i = 0; i < count; i++) {
        const float phase = 2 * M_PI_F * dot(q.xyz, atoms[i].xyz);
        sum += atoms[i].w * (float2)(cos(phase), sin(phase));
    }
    amplitude[get_global_id(0)] = sum;
}
