// The median of nine by insertion, in a private array that is mostly unused.
kernel void isort(global const uint *a, global uint *o, int n)
{
    int i = get_global_id(0);
    uint v[200];
    for (int k = 0; k < 9; k++) {
        uint x = a[i + k];
        int j = k;
        while (j > 0 && v[j - 1] > x) {
            v[j] = v[j - 1];
            j--;
        }
        v[j] = x;
    }
    o[i] = v[4];
}
