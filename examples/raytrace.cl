typedef struct {
    float3 centre, colour;
    float radius, shine;
} Sphere;

enum { BOUNCES = 5, NOTHING = -1 };

// The nearest sphere along a ray, and how far away it is.
int hit(global const Sphere *scene, int count, float3 from, float3 along, float *reach)
{
    int nearest = NOTHING;
    *reach = INFINITY;
    for (int i = 0; i < count; i++) {
        float3 to_centre = scene[i].centre - from;
        float middle = dot(to_centre, along);
        float half_chord = scene[i].radius * scene[i].radius - dot(to_centre, to_centre) + middle * middle;
        float entry = middle - sqrt(half_chord); // NaN for a miss
        if (entry > 0 && entry < *reach) {
            *reach = entry;
            nearest = i;
        }
    }
    return nearest;
}

kernel void trace(global const Sphere *scene, int count, global uchar4 *pixels)
{
    float2 size = (float2)(get_global_size(0), get_global_size(1));
    float2 place = ((float2)(get_global_id(0), get_global_id(1)) + 0.5f - size / 2) / size.y;
    float3 from = 0, along = normalize((float3)(place.x, -place.y, 1.3f));
    float3 sun = normalize((float3)(-1, 2, -1.5f)), light = 0, share = 1;

    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        float reach;
        int i = hit(scene, count, from, along, &reach);
        if (i == NOTHING) {
            light += share * mix((float3)(0.8f, 0.9f, 1), (float3)(0.1f, 0.3f, 0.9f), 2 * clamp(along.y, 0.0f, 0.5f));
            break;
        }
        float3 normal = normalize(from + reach * along - scene[i].centre);
        from += reach * along + 1e-3f * normal;
        float lit = hit(scene, count, from, sun, &reach) == NOTHING ? fmax(dot(normal, sun), 0) : 0;
        light += share * (1 - scene[i].shine) * scene[i].colour * (0.15f + 0.85f * lit);
        share *= scene[i].shine;
        along -= 2 * dot(along, normal) * normal;
    }
    pixels[get_global_linear_id()] = convert_uchar4_sat_rte(255 * (float4)(sqrt(light), 1));
}
