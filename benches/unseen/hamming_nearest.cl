// For each 256-bit descriptor, the nearest in a table.
kernel void hamming_nearest(global const uint8 *queries, global const uint8 *table, global int *nearest, int count)
{
    const uint8 query = queries[get_global_id(0)];
    uint least = UINT_MAX;
    int best = 0;
    for (int i = 0; i < count; i++) {
        const uint8 bits = popcount(query ^ table[i]);
        const uint4 halves = bits.lo + bits.hi;
        const uint distance = halves.x + halves.y + halves.z + halves.w;
        if (distance < least) {
            least = distance;
            best = i;
        }
    }
    nearest[get_global_id(0)] = best;
}
