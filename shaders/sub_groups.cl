// Sub-groups: runs of linear local ids. An item's place in one is its lane.
#include "prelude.h"

// The size of every sub-group but a group's last: a constant power of two, up to 32.
OVERLOAD uint lane_sub_group_size(void);
OVERLOAD void lane_sub_group_barrier(void);
OVERLOAD uint lane_sub_group_ballot(bool);

#define SIZE lane_sub_group_size()
#define LANE get_sub_group_local_id()

static uint items_here(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }

uint each_get_max_sub_group_size_void(void) { return SIZE; }
uint each_get_sub_group_local_id_void(void) { return (uint)get_local_linear_id() % SIZE; }
uint each_get_sub_group_id_void(void) { return (uint)get_local_linear_id() / SIZE; }
uint each_get_num_sub_groups_void(void) { return (items_here() + SIZE - 1) / SIZE; }

uint each_get_sub_group_size_void(void)
{
    return items_here() % SIZE == 0 ? SIZE : min(SIZE, items_here() - get_sub_group_id() * SIZE);
}

uint each_get_enqueued_num_sub_groups_void(void)
{
    const uint items = get_enqueued_local_size(0) * get_enqueued_local_size(1) * get_enqueued_local_size(2);
    return (items + SIZE - 1) / SIZE;
}

void each_sub_group_barrier_uint(uint flags, memory_scope scope)
{
    const bool needs_fence = scope != memory_scope_work_item && scope != memory_scope_sub_group;
    if (needs_fence)
        lane_fence();
    lane_sub_group_barrier();
    if (needs_fence)
        lane_fence();
}

// Votes

static uint first_active(void) { return ctz(lane_sub_group_ballot(true)); }

int each_sub_group_any_int(int x) { return lane_sub_group_ballot(x != 0) != 0; }
int each_sub_group_all_int(int x) { return lane_sub_group_ballot(x == 0) == 0; }
int each_sub_group_non_uniform_any_int(int x) { return sub_group_any(x); }
int each_sub_group_non_uniform_all_int(int x) { return sub_group_all(x); }
int each_sub_group_elect_void(void) { return LANE == first_active(); }

static uint lanes_below(uint lane) { return (1ul << lane) - 1; }
static uint present(uint4 ballot) { return ballot.x & lanes_below(get_sub_group_size()); }
static uint4 as_ballot(uint lanes) { return (uint4)(lanes, 0, 0, 0); }

OVERLOAD uint4 sub_group_ballot(int x) { return as_ballot(lane_sub_group_ballot(x != 0)); }
OVERLOAD int sub_group_inverse_ballot(uint4 ballot) { return ballot.x >> LANE & 1; }
OVERLOAD int sub_group_ballot_bit_extract(uint4 ballot, uint bit) { return ballot[bit / 32 % 4] >> bit & 1; }
OVERLOAD uint sub_group_ballot_bit_count(uint4 ballot) { return popcount(present(ballot)); }
OVERLOAD uint sub_group_ballot_inclusive_scan(uint4 ballot) { return popcount(ballot.x & lanes_below(LANE + 1)); }
OVERLOAD uint sub_group_ballot_exclusive_scan(uint4 ballot) { return popcount(ballot.x & lanes_below(LANE)); }
OVERLOAD uint sub_group_ballot_find_lsb(uint4 ballot) { return ctz(present(ballot)); }
OVERLOAD uint sub_group_ballot_find_msb(uint4 ballot) { return 31 - clz(present(ballot)); }

#define MASK(relation, lanes) \
    OVERLOAD uint4 get_sub_group_##relation##_mask(void) { return as_ballot(present(as_ballot(lanes))); }
MASK(eq, 1u << LANE)
MASK(lt, lanes_below(LANE))
MASK(le, lanes_below(LANE + 1))
MASK(gt, ~lanes_below(LANE + 1))
MASK(ge, ~lanes_below(LANE))

// Shuffles. `Word` is the type that holds the bits of `T` in the lane IR.

OVERLOAD uint lane_sub_group_shuffle(uint, uint lane);
OVERLOAD ulong lane_sub_group_shuffle(ulong, uint lane);

#define SHUFFLE(T, name, lane) \
    T each_##name##_##T(T x, uint n) { return from_lane_##T(x, lane); }

#define SHUFFLES(T, Bits, Word) \
    static T from_lane_##T(T x, uint lane) { return as_##T((Bits)lane_sub_group_shuffle((Word)as_##Bits(x), lane)); } \
    SHUFFLE(T, sub_group_broadcast, n) \
    SHUFFLE(T, sub_group_non_uniform_broadcast, n) \
    SHUFFLE(T, sub_group_broadcast_first, first_active()) \
    SHUFFLE(T, sub_group_shuffle, n) \
    SHUFFLE(T, sub_group_shuffle_xor, LANE ^ n) \
    SHUFFLE(T, sub_group_shuffle_up, LANE - n) \
    SHUFFLE(T, sub_group_shuffle_down, LANE + n) \
    SHUFFLE(T, intel_sub_group_shuffle, n) \
    SHUFFLE(T, intel_sub_group_shuffle_xor, LANE ^ n) \
    T each_intel_sub_group_shuffle_down_##T(T current, T next, uint delta) \
    { \
        const T near = from_lane_##T(current, LANE + delta), far = from_lane_##T(next, LANE + delta); \
        return LANE + delta < SIZE ? near : far; \
    } \
    T each_intel_sub_group_shuffle_up_##T(T previous, T current, uint delta) \
    { \
        const T near = from_lane_##T(current, LANE - delta), far = from_lane_##T(previous, LANE - delta); \
        return delta <= LANE ? near : far; \
    } \
    int each_sub_group_non_uniform_all_equal_##T(T x) { return sub_group_all(x == from_lane_##T(x, first_active())); }
SHUFFLES(char, uchar, uint)
SHUFFLES(uchar, uchar, uint)
SHUFFLES(short, ushort, uint)
SHUFFLES(ushort, ushort, uint)
SHUFFLES(half, ushort, uint)
SHUFFLES(int, uint, uint)
SHUFFLES(uint, uint, uint)
SHUFFLES(float, uint, uint)
SHUFFLES(long, ulong, ulong)
SHUFFLES(ulong, ulong, ulong)
SHUFFLES(double, ulong, ulong)

// Sums. Those of 32-bit and 64-bit types are in `work_items.cl`. A narrow type has identities of its own.

#define NARROW_COLLECTIVES(T, kind, lowest, highest) \
    T each_sub_group_##kind##_add_##T(T x) { return sub_group_##kind##_add((int)x); } \
    T each_sub_group_##kind##_min_##T(T x) { return min(sub_group_##kind##_min((int)x), highest); } \
    T each_sub_group_##kind##_max_##T(T x) { return max(sub_group_##kind##_max((int)x), lowest); }
#define NARROW_SUMS(T, lowest, highest) \
    NARROW_COLLECTIVES(T, reduce, lowest, highest) \
    NARROW_COLLECTIVES(T, scan_inclusive, lowest, highest) \
    NARROW_COLLECTIVES(T, scan_exclusive, lowest, highest)
NARROW_SUMS(char, CHAR_MIN, CHAR_MAX)
NARROW_SUMS(uchar, 0, UCHAR_MAX)
NARROW_SUMS(short, SHRT_MIN, SHRT_MAX)
NARROW_SUMS(ushort, 0, USHRT_MAX)

// Intel's block accesses: each element of a vector is a row, with a column for each lane.

#define BLOCK(T, suffix) \
    T each_intel_sub_group_block_read##suffix##_##T(const T *block) { return block[lane_element() * SIZE + LANE]; } \
    void each_intel_sub_group_block_write##suffix##_##T(T *block, T x) { block[lane_element() * SIZE + LANE] = x; }
#define BLOCKS(T, suffix) BLOCK(T, suffix) BLOCK(T, suffix##N)
BLOCKS(uint, )
BLOCKS(uint, _ui)
BLOCKS(ushort, _us)
BLOCKS(uchar, _uc)
BLOCKS(ulong, _ul)
