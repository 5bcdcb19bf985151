// Counts the ways to finish 12 queens, given the columns of the first four.
#define SIDE 12

kernel void queens(global uint *solutions)
{
    uint columns[SIDE], left[SIDE], right[SIDE], open[SIDE];
    uint code = get_global_id(0) % (SIDE * SIDE * SIDE * SIDE), c = 0, l = 0, r = 0, found = 0;
    for (int row = 0; row < 4; row++, code /= SIDE) {
        const uint bit = 1u << code % SIDE;
        if (bit & (c | l | r)) {
            solutions[get_global_id(0)] = 0;
            return;
        }
        c |= bit, l = (l | bit) << 1, r = (r | bit) >> 1;
    }
    int row = 4;
    columns[row] = c, left[row] = l, right[row] = r, open[row] = ~(c | l | r) & ((1 << SIDE) - 1);
    while (row >= 4) {
        if (!open[row]) {
            row--;
            continue;
        }
        const uint bit = open[row] & -open[row];
        open[row] ^= bit;
        if (row == SIDE - 1) {
            found++;
            continue;
        }
        c = columns[row] | bit, l = (left[row] | bit) << 1, r = (right[row] | bit) >> 1;
        row++;
        columns[row] = c, left[row] = l, right[row] = r, open[row] = ~(c | l | r) & ((1 << SIDE) - 1);
    }
    solutions[get_global_id(0)] = found;
}
