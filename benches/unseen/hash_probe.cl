// Looks each key up in an open-addressed table, where zero marks a free slot.
kernel void hash_probe(global const uint *table, global const uint *keys, global int *slots, uint mask)
{
    const uint key = keys[get_global_id(0)] + 1;
    uint slot = (get_global_id(0) ^ key) * 2654435761u >> 8 & mask;
    while (table[slot] != 0 && table[slot] != key)
        slot = (slot + 1) & mask;
    slots[get_global_id(0)] = table[slot] ? slot : -1;
}
