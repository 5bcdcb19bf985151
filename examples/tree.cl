typedef struct Node {
    global struct Node *below, *above;
    uint key, value;
} Node;

// Each work-item looks up one key, and gives 0 if the tree lacks it.
kernel void search(global const Node *root, global const uint *keys, global uint *values)
{
    uint key = keys[get_global_id(0)];
    global const Node *node = root;
    while (node && node->key != key)
        node = key < node->key ? node->below : node->above;
    values[get_global_id(0)] = node ? node->value : 0;
}
