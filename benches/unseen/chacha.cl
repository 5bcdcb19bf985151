// The ChaCha20 block function, exclusive-ored into a stream.
#define QUARTER(a, b, c, d) \
    x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 16u), x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 12u), \
    x[a] += x[b], x[d] = rotate(x[d] ^ x[a], 8u), x[c] += x[d], x[b] = rotate(x[b] ^ x[c], 7u)

kernel void chacha(constant uint *state, global const uint *in, global uint *out)
{
    const uint block = get_global_id(0);
    uint x[16];
    for (int i = 0; i < 16; i++)
        x[i] = state[i];
    x[12] += block;
    for (int round = 0; round < 10; round++) {
        QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15);
        QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14);
    }
    for (int i = 0; i < 16; i++)
        out[block * 16 + i] = in[block * 16 + i] ^ (x[i] + state[i]);
}
