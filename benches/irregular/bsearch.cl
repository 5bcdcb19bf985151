// Binary search: every index depends on the data.
kernel void bsearch(global const uint *a, global uint *o, int n)
{
    uint key = get_global_id(0);
    int lo = 0, hi = n;
    while (lo < hi) {
        int middle = (lo + hi) / 2;
        if (a[middle] < key)
            lo = middle + 1;
        else
            hi = middle;
    }
    o[key] = lo;
}
