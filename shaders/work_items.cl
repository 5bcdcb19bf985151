// Ids, sizes, barriers and collectives.
#include "prelude.h"

// Defines `function` by `query`, whose `axis` must be a constant below 3.
#define BY_AXIS(function, T, query, outside) \
    OVERLOAD T query(int axis); \
    size_t function(uint axis) { return axis == 0 ? query(0) : axis == 1 ? query(1) : axis == 2 ? query(2) : outside; }
#define GROUP_QUERY(name, outside) BY_AXIS(each_get_##name##_uint, int, lane_##name, outside)
// In a wide kernel, these have 64 bits, and are of the user's whole grid.
#define GRID_QUERY(name, outside) GROUP_QUERY(name, outside) BY_AXIS(wide_get_##name##_uint, ulong, lane_wide_##name, outside)
GROUP_QUERY(local_id, 0)
GROUP_QUERY(local_size, 1)
GROUP_QUERY(enqueued_local_size, 1)
GRID_QUERY(global_id, 0)
GRID_QUERY(group_id, 0)
GRID_QUERY(global_offset, 0)
GRID_QUERY(global_size, 1)
GRID_QUERY(num_groups, 1)

OVERLOAD int lane_work_dim(void);
uint each_get_work_dim_void(void) { return lane_work_dim(); }

static int linear_id(int x, int y, int z)
{
    return (z * lane_local_size(1) + y) * lane_local_size(0) + x;
}

size_t each_get_local_linear_id_void(void)
{
    return linear_id(lane_local_id(0), lane_local_id(1), lane_local_id(2));
}

static size_t from_offset(uint axis) { return get_global_id(axis) - get_global_offset(axis); }

size_t each_get_global_linear_id_void(void)
{
    return (from_offset(2) * get_global_size(1) + from_offset(1)) * get_global_size(0) + from_offset(0);
}

// Orders global memory too, unless `global_too` is the constant false.
OVERLOAD void lane_barrier(bool global_too);
void each_barrier_uint(uint flags) { lane_barrier(flags & (CLK_GLOBAL_MEM_FENCE | CLK_IMAGE_MEM_FENCE)); }

void each_work_group_barrier_uint(uint flags, memory_scope scope)
{
    // A barrier orders memory only as its own group sees it.
    const bool needs_fence = flags & CLK_GLOBAL_MEM_FENCE && (scope == memory_scope_device || scope == __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES);
    if (needs_fence)
        lane_fence();
    barrier(flags);
    if (needs_fence)
        lane_fence();
}

// Every fence covers the whole device.
void each_mem_fence_uint(void) { lane_fence(); }
void each_read_mem_fence_uint(void) { lane_fence(); }
void each_write_mem_fence_uint(void) { lane_fence(); }
void each_atomic_work_item_fence_uint(void) { lane_fence(); }

// `lane_kind_combine` is the lane IR collective of that kind and combination.
#define COLLECTIVE(T, name, kind, operation, combine, finish) \
    OVERLOAD T lane_##kind##_##combine(T); \
    OVERLOAD T lane_sub_group_##kind##_##combine(T); \
    T each_work_group_##name##_##operation##_##T(T x) { return finish(lane_##kind##_##combine(x)); } \
    T each_sub_group_##name##_##operation##_##T(T x) { return finish(lane_sub_group_##kind##_##combine(x)); }
#define COMBINATION(T, operation, combine, or_identity) \
    COLLECTIVE(T, reduce, reduce, operation, combine, ) \
    COLLECTIVE(T, scan_inclusive, inclusive_scan, operation, combine, ) \
    COLLECTIVE(T, scan_exclusive, exclusive_scan, operation, combine, or_identity)

// In the lane IR, the least or greatest of no floats is a NaN. OpenCL's exclusive scans want an infinity.
#define OR_HIGHEST(x) fmin(x, (__typeof__(x))INFINITY)
#define OR_LOWEST(x) fmax(x, (__typeof__(x))-INFINITY)

OVERLOAD uint lane_reduce_or(uint);
OVERLOAD ulong lane_reduce_or(ulong);

#define COLLECTIVES(T, Bits, signedness, or_highest, or_lowest) \
    COMBINATION(T, add, add, ) \
    COMBINATION(T, min, min##signedness, or_highest) \
    COMBINATION(T, max, max##signedness, or_lowest) \
    T each_work_group_broadcast_##T(T value, size_t x, size_t y, size_t z) \
    { \
        const bool is_source = get_local_linear_id() == linear_id(x, y, z); \
        return as_##T(lane_reduce_or(is_source ? as_##Bits(value) : 0)); \
    }
COLLECTIVES(int, uint, , , )
COLLECTIVES(uint, uint, _unsigned, , )
COLLECTIVES(long, ulong, , , )
COLLECTIVES(ulong, ulong, _unsigned, , )
COLLECTIVES(float, uint, , OR_HIGHEST, OR_LOWEST)
COLLECTIVES(double, ulong, , OR_HIGHEST, OR_LOWEST)

int each_work_group_any_int(int x) { return lane_reduce_or((uint)(x != 0)); }
int each_work_group_all_int(int x) { return !lane_reduce_or((uint)(x == 0)); }
