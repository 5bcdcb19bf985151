// Atomics, in their OpenCL 1.x and C11 forms. Every scope is treated as the whole device.
#include "prelude.h"

#define RELAXED __ATOMIC_RELAXED

static void order(memory_order wanted)
{
    if (wanted != memory_order_relaxed)
        lane_fence();
}

#define ORDERED(T, wanted, expression) \
    order(wanted); \
    const T result = expression; \
    order(wanted); \
    return result;

// The 1.x functions have two spellings, `atomic_` and `atom_`.
#define LEGACY(T, name, parameters, expression) \
    T each_atomic_##name##_##T parameters { return expression; } \
    T each_atom_##name##_##T parameters { return expression; }

// The C11 functions take an order, or have none and are sequentially consistent.
#define C11(Result, T, name, expression, ...) \
    Result each_atomic_##name##_explicit_##T(__VA_ARGS__, memory_order wanted) { ORDERED(Result, wanted, expression) } \
    Result each_atomic_##name##_##T(__VA_ARGS__) { ORDERED(Result, memory_order_seq_cst, expression) }

#define FETCH(T, name) \
    LEGACY(T, name, (T *p, T x), __atomic_fetch_##name(p, x, RELAXED)) \
    C11(T, T, fetch_##name, __atomic_fetch_##name(p, x, RELAXED), T *p, T x)

#define ARITHMETIC(T) \
    FETCH(T, add) FETCH(T, sub) FETCH(T, min) FETCH(T, max) FETCH(T, and) FETCH(T, or) FETCH(T, xor) \
    LEGACY(T, inc, (T *p), __atomic_fetch_add(p, 1, RELAXED)) \
    LEGACY(T, dec, (T *p), __atomic_fetch_sub(p, 1, RELAXED)) \
    LEGACY(T, cmpxchg, (T *p, T expected, T x), (swap_##T(p, &expected, x), expected))

#define MOVES(T, Bits) \
    static bool swap_##T(T *p, T *expected, T x) \
    { \
        return __atomic_compare_exchange_n((Bits *)p, (Bits *)expected, as_##Bits(x), false, RELAXED, RELAXED); \
    } \
    static T exchange_##T(T *p, T x) { return as_##T(__atomic_exchange_n((Bits *)p, as_##Bits(x), RELAXED)); } \
    LEGACY(T, xchg, (T *p, T x), exchange_##T(p, x)) \
    C11(T, T, exchange, exchange_##T(p, x), T *p, T x) \
    C11(T, T, store, exchange_##T(p, x), T *p, T x) \
    C11(T, T, load, as_##T(__atomic_load_n((Bits *)p, RELAXED)), T *p) \
    C11(bool, T, compare_exchange_strong, swap_##T(p, expected, x), T *p, T *expected, T x) \
    C11(bool, T, compare_exchange_weak, swap_##T(p, expected, x), T *p, T *expected, T x) \
    void each_atomic_init_##T(T *p, T x) { *p = x; }

MOVES(int, uint)
MOVES(uint, uint)
MOVES(float, uint)
MOVES(long, ulong)
MOVES(ulong, ulong)
MOVES(double, ulong)
FOR_WIDE_INTEGERS(ARITHMETIC)
C11(bool, int, flag_test_and_set, exchange_int(p, 1), int *p)
C11(bool, int, flag_clear, exchange_int(p, 0), int *p)

// `cl_ext_float_atomics`

// Whether the device adds to a float in memory by itself.
OVERLOAD bool lane_adds_floats_atomically(void);

// A compare-and-swap loop, which writes nothing if nothing would change.
#define RETRIED(T, Bits, name, expression) \
    static T retried_##name##_##T(T *p, T x) \
    { \
        Bits seen = __atomic_load_n((Bits *)p, RELAXED); \
        for (;;) { \
            const T old = as_##T(seen); \
            const Bits wanted = as_##Bits(expression); \
            if (wanted == seen || __atomic_compare_exchange_n((Bits *)p, &seen, wanted, false, RELAXED, RELAXED)) \
                return old; \
        } \
    }

#define FLOAT_ARITHMETIC(T, Bits, is_exact) \
    RETRIED(T, Bits, add, old + x) \
    RETRIED(T, Bits, min, lane_min(old, x)) \
    RETRIED(T, Bits, max, lane_max(old, x)) \
    static T add_to_##T(T *p, T x) \
    { \
        return lane_adds_floats_atomically() && is_exact ? __atomic_fetch_add(p, x, RELAXED) : retried_add_##T(p, x); \
    } \
    C11(T, T, fetch_add, add_to_##T(p, x), T *p, T x) \
    C11(T, T, fetch_sub, add_to_##T(p, -x), T *p, T x) \
    C11(T, T, fetch_min, retried_min_##T(p, x), T *p, T x) \
    C11(T, T, fetch_max, retried_max_##T(p, x), T *p, T x)

// NVIDIA's sum of floats flushes subnormal numbers. With a term this large, one in memory is too
// small to matter, and none can result.
FLOAT_ARITHMETIC(float, uint, (!lane_is_gpu() || fabs(x) >= 0x1p-100f))
FLOAT_ARITHMETIC(double, ulong, true)
