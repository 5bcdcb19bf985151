// Counts the values in each of 16 classes with global atomics, and sums those above a threshold.
kernel void compact(global const uint *values, global uint *counts, uint threshold)
{
    const uint value = values[get_global_id(0)];
    if (value > threshold) {
        atomic_inc(&counts[value % 16]);
        atomic_add(&counts[16], value >> 8);
    }
}
