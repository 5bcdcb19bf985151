// Euclid's algorithm: signed division in a loop with no provable end.
kernel void gcd(global const uint *a, global uint *o, int n)
{
    int i = get_global_id(0);
    int x = a[i], y = a[i + 1];
    while (y) {
        int rest = x % y;
        x = y;
        y = rest;
    }
    o[i] = x + i / n;
}
