// Sums, scans and rotations within clusters: aligned runs of a sub-group's lanes. Any lanes may be
// missing. The non-uniform collectives are those of one cluster that spans the sub-group.
// This follows `sub_groups.cl`, whose shuffles it uses.


// Import folds these, as each builtin passes constants.
enum Combination { SUM, PRODUCT, MINIMUM, MAXIMUM, ALL_OF, ANY_OF, ODD_OF };
enum Extent { WHOLE, INCLUSIVE, EXCLUSIVE };

// Before a step, each lane has the `total` of its own run of lanes, and the combination of those
// `before` it there. It takes the total of the neighbouring run from any lane of that which is present.
#define MERGE_RUNS(T, run) \
    if (run < cluster && run < SIZE) { \
        const uint others = active & lanes_below(run) << ((LANE ^ run) & -run); \
        const T other = from_lane_##T(total, ctz(others)); \
        const bool is_upper = LANE & run, follows = is_upper & (others != 0); \
        const T earlier = combine_##T(how, other, before); \
        const T merged = combine_##T(how, is_upper ? other : total, is_upper ? total : other); \
        before = follows ? (has_before ? earlier : other) : before; \
        total = others != 0 ? merged : total; \
        has_before |= follows; \
    }

#define CLUSTERED(T, name, how, identity, operand) \
    T each_sub_group_clustered_reduce_##name##_##T(T x, uint cluster) { return collect_##T(how, WHOLE, operand, identity, cluster); } \
    T each_sub_group_non_uniform_reduce_##name##_##T(T x) { return collect_##T(how, WHOLE, operand, identity, SIZE); } \
    T each_sub_group_non_uniform_scan_inclusive_##name##_##T(T x) { return collect_##T(how, INCLUSIVE, operand, identity, SIZE); } \
    T each_sub_group_non_uniform_scan_exclusive_##name##_##T(T x) { return collect_##T(how, EXCLUSIVE, operand, identity, SIZE); }

#define NUMBERS(T, lowest, highest, least, greatest, bitwise) \
    static T combine_##T(enum Combination how, T a, T b) \
    { \
        return how == SUM ? a + b : how == PRODUCT ? a * b : how == MINIMUM ? least(a, b) : how == MAXIMUM ? greatest(a, b) : bitwise; \
    } \
    static T collect_##T(enum Combination how, enum Extent extent, T x, T identity, uint cluster) \
    { \
        const uint active = lane_sub_group_ballot(true); \
        T total = x, before = identity; \
        bool has_before = false; \
        MERGE_RUNS(T, 1u) MERGE_RUNS(T, 2u) MERGE_RUNS(T, 4u) MERGE_RUNS(T, 8u) MERGE_RUNS(T, 16u) \
        return extent == WHOLE ? total : extent == EXCLUSIVE ? before : has_before ? combine_##T(how, before, x) : x; \
    } \
    CLUSTERED(T, add, SUM, 0, x) \
    CLUSTERED(T, mul, PRODUCT, 1, x) \
    CLUSTERED(T, min, MINIMUM, highest, x) \
    CLUSTERED(T, max, MAXIMUM, lowest, x) \
    T each_sub_group_rotate_##T(T x, int delta) { return from_lane_##T(x, LANE + delta); } \
    T each_sub_group_clustered_rotate_##T(T x, int delta, uint cluster) \
    { \
        return from_lane_##T(x, bitselect(LANE, LANE + delta, cluster - 1)); \
    }

#define LEAST_HALF(a, b) (half)lane_min((float)a, (float)b)
#define GREATEST_HALF(a, b) (half)lane_max((float)a, (float)b)

#define INTEGERS(T, lowest, highest) \
    NUMBERS(T, lowest, highest, min, max, how == ALL_OF ? a & b : how == ANY_OF ? a | b : a ^ b) \
    CLUSTERED(T, and, ALL_OF, -1, x) \
    CLUSTERED(T, or, ANY_OF, 0, x) \
    CLUSTERED(T, xor, ODD_OF, 0, x)

INTEGERS(char, CHAR_MIN, CHAR_MAX)
INTEGERS(uchar, 0, UCHAR_MAX)
INTEGERS(short, SHRT_MIN, SHRT_MAX)
INTEGERS(ushort, 0, USHRT_MAX)
INTEGERS(int, INT_MIN, INT_MAX)
INTEGERS(uint, 0, UINT_MAX)
INTEGERS(long, LONG_MIN, LONG_MAX)
INTEGERS(ulong, 0, ULONG_MAX)
NUMBERS(half, -INFINITY, INFINITY, LEAST_HALF, GREATEST_HALF, a)
NUMBERS(float, -INFINITY, INFINITY, lane_min, lane_max, a)
NUMBERS(double, -INFINITY, INFINITY, lane_min, lane_max, a)
CLUSTERED(int, logical_and, ALL_OF, 1, x != 0)
CLUSTERED(int, logical_or, ANY_OF, 0, x != 0)
CLUSTERED(int, logical_xor, ODD_OF, 0, x != 0)
