// A short loop with no provable end.
kernel void collatz(global const uint *a, global uint *o, int n)
{
    int i = get_global_id(0);
    uint x = a[i] + 1, steps = 0;
    while (x != 1) {
        x = (x & 1) ? 3 * x + 1 : x / 2;
        steps++;
    }
    o[i] = steps;
}
