// Integer builtins that the lane IR does in one operation, or libclc does through wider types.
#include "prelude.h"

#define COMMON(T) \
    T each_min_##T(T a, T b) { return b < a ? b : a; } \
    T each_max_##T(T a, T b) { return a < b ? b : a; } \
    T each_clamp_##T(T x, T low, T high) { return min(max(x, low), high); } \
    T each_bitselect_##T(T a, T b, T mask) { return a ^ ((a ^ b) & mask); } \
    T each_mad_hi_##T(T a, T b, T c) { return mul_hi(a, b) + c; }
FOR_SIGNED(COMMON)
FOR_UNSIGNED(COMMON)

#define BITS(T) (8 * (uint)sizeof(T))

// These are the same on signed and unsigned types.
#define BITWISE(T, name, parameters, expression) \
    u##T each_##name##_u##T parameters { return expression; } \
    u##T each_##name##_##T parameters { return expression; }

#define WIDTH(T, width, leading, ones) \
    BITWISE(T, rotate, (u##T x, u##T count), __builtin_rotateleft##width(x, count)) \
    BITWISE(T, clz, (u##T x), leading) \
    BITWISE(T, popcount, (u##T x), ones) \
    BITWISE(T, ctz, (u##T x), popcount((u##T)(~x & (x - 1)))) \
    u##T each_abs_##T(T x) { return __builtin_elementwise_abs(x); } \
    u##T each_abs_u##T(u##T x) { return x; } \
    u##T each_add_sat_u##T(u##T a, u##T b) { return a + min(b, (u##T)~a); } \
    u##T each_sub_sat_u##T(u##T a, u##T b) { return a - min(a, b); } \
    static T limit_##T(T sign) { return (sign >> (width - 1)) ^ (T)((u##T)-1 >> 1); } \
    T each_add_sat_##T(T a, T b) \
    { \
        const T sum = (u##T)a + (u##T)b; \
        return ((sum ^ a) & (sum ^ b)) < 0 ? limit_##T(a) : sum; \
    } \
    T each_sub_sat_##T(T a, T b) \
    { \
        const T difference = (u##T)a - (u##T)b; \
        return ((a ^ b) & (difference ^ a)) < 0 ? limit_##T(a) : difference; \
    }
WIDTH(char, 8, lane_leading_zeros((uint)x) - 24, lane_pop_count((uint)x))
WIDTH(short, 16, lane_leading_zeros((uint)x) - 16, lane_pop_count((uint)x))
WIDTH(int, 32, lane_leading_zeros(x), lane_pop_count(x))
WIDTH(long, 64, x >> 32 ? clz((uint)(x >> 32)) : 32 + clz((uint)x), popcount((uint)(x >> 32)) + popcount((uint)x))

#define NARROW_PRODUCT(T, Wide) \
    T each_mul_hi_##T(T a, T b) { return (Wide)a * b >> BITS(T); }
NARROW_PRODUCT(char, int)
NARROW_PRODUCT(uchar, uint)
NARROW_PRODUCT(short, int)
NARROW_PRODUCT(ushort, uint)

#define WIDE_PRODUCT(T) \
    T each_mul_hi_##T(T a, T b) { return lane_mul_high(a, b); } \
    u##T each_mul_hi_u##T(u##T a, u##T b) { return lane_mul_high_unsigned(a, b); } \
    u##T each_mad_sat_u##T(u##T a, u##T b, u##T c) { return mul_hi(a, b) ? -1 : add_sat(a * b, c); } \
    T each_mad_sat_##T(T a, T b, T c) \
    { \
        const u##T low = (u##T)a * (u##T)b + (u##T)c; \
        const T high = mul_hi(a, b) + (c >> (BITS(T) - 1)) + (low < (u##T)c); \
        return high == (T)low >> (BITS(T) - 1) ? low : limit_##T(high); \
    }
WIDE_PRODUCT(int)
WIDE_PRODUCT(long)
