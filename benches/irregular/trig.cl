// Library functions at full precision.
kernel void trig(global const float *a, global float *o, int n)
{
    int i = get_global_id(0);
    float x = a[i];
    o[i] = sin(x) * cos(x) + pow(x, 1.7f) + atan2(x, 2.0f) + tanh(x);
}
