// Divergent loops, early exits, a switch and a subroutine.
__attribute__((noinline)) uint collatz(uint x)
{
    uint steps = 0;
    for (; x > 1 && steps < 60; steps++)
        x = x & 1 ? 3 * x + 1 : x / 2;
    return steps;
}

kernel void run(global const uint *in, global uint *out)
{
    const size_t i = get_global_id(0);
    uint sum = collatz(in[i] & 1023);
    for (uint k = 0; k < (in[i] >> 28); k++) {
        if ((in[i] >> k & 3) == 0)
            continue;
        switch (in[k] + i & 7) {
        case 0: sum += in[sum & 63];
        case 1: sum ^= k; break;
        case 5: if (sum & 16) goto done;
        default: sum *= 3;
        }
    }
    sum += 1000;
done:
    out[i] = sum;
}
