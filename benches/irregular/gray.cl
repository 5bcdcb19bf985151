// Colour pixels to grey bytes.
kernel void gray(global const uchar4 *a, global uchar *o, int n)
{
    int i = get_global_id(0);
    uchar4 p = a[i];
    o[i] = (p.x * 77 + p.y * 150 + p.z * 29) >> 8;
}
