// Moves each vertex by a blend of four bones' matrices.
kernel void skinning(global const float4 *rest, global const uchar4 *bones, global const float4 *weights,
                     constant float4 *matrices, global float4 *moved)
{
    const size_t i = get_global_id(0);
    const int4 b = convert_int4(bones[i]) * 4;
    const float4 p = rest[i], w = weights[i];
    float4 rows[4];
    for (int r = 0; r < 4; r++)
        rows[r] = w.x * matrices[b.x + r] + w.y * matrices[b.y + r] + w.z * matrices[b.z + r] + w.w * matrices[b.w + r];
    moved[i] = p.x * rows[0] + p.y * rows[1] + p.z * rows[2] + rows[3];
}
