// A bitonic sort of each group of 128, in local memory.
kernel void bitonic(global const uint *a, global uint *o, int n)
{
    local uint s[128];
    int l = get_local_id(0);
    s[l] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 2; k <= 128; k *= 2) {
        for (int j = k / 2; j > 0; j /= 2) {
            int p = l ^ j;
            if (p > l) {
                uint x = s[l], y = s[p];
                if ((x > y) == ((l & k) == 0)) {
                    s[l] = y;
                    s[p] = x;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    o[get_global_id(0)] = s[l];
}
