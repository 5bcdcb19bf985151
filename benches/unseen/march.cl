// Marches rays into a field of rippled spheres, and shades the hit.
static float field(float3 p)
{
    const float3 cell = p - 4 * floor(p / 4) - 2;
    return length(cell) - 1 + 0.05f * sin(5 * p.x) * sin(5 * p.y);
}

kernel void march(global uchar4 *picture, int width, int height)
{
    const int x = get_global_id(0), y = get_global_id(1);
    const float3 ray = normalize((float3)((float)x / width - 0.5f, (float)y / height - 0.5f, 1));
    float t = 0;
    int steps = 0;
    for (; steps < 48; steps++) {
        const float d = field(t * ray + 0.5f);
        if (d < 0.01f)
            break;
        t += 0.8f * d;
    }
    picture[y * width + x] = convert_uchar4_sat((float4)(255 * exp(-0.1f * t), 5 * steps, 100, 255));
}
