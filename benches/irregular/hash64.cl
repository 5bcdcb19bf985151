// Rounds of a 64-bit mixing function.
kernel void hash64(global const uint *a, global uint *o, int n)
{
    int i = get_global_id(0);
    ulong x = a[i];
    for (int k = 0; k < n; k++) {
        x += 0x9E3779B97F4A7C15ul;
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ul;
        x ^= x >> 27;
    }
    o[i] = x >> 32;
}
