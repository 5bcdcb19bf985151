// The builtins on `half` that are not simply those on `float`, rounded.
#include "halves.cl"

static half from_bits(uint bits) { return as_half((ushort)bits); }

half each_fabs_half(half x) { return from_bits(as_ushort(x) & ~HALF_SIGN); }
half each_copysign_half(half x, half sign) { return from_bits(as_ushort(fabs(x)) | (as_ushort(sign) & HALF_SIGN)); }
half each_nan_ushort(ushort code) { return from_bits(HALF_NAN | code); }
half each_bitselect_half(half a, half b, half mask) { return from_bits(bitselect(as_ushort(a), as_ushort(b), as_ushort(mask))); }
half each_select_half(half a, half b, short choice) { return (lane_elements() == 1 ? choice != 0 : choice < 0) ? b : a; }

int each_isnormal_half(half x)
{
    const int truth = lane_elements() == 1 ? 1 : USHRT_MAX;
    return fabs(x) >= HALF_MIN && fabs(x) <= HALF_MAX ? truth : 0;
}

// The product is exact. Rounding the sum to odd keeps the second rounding right.
half each_fma_half(half a, half b, half c)
{
    const float product = (float)a * (float)b, term = c, sum = product + term, taken = sum - product;
    const float lost = (product - (sum - taken)) + (term - taken);
    const uint towards_zero = as_uint(sum) - ((as_int(lost) ^ as_int(sum)) < 0);
    return fabs(lost) > 0 ? as_float(towards_zero | 1) : sum;
}

// The next `half` above or below x, which is not a zero that has to change its sign.
static half step_from(half x, bool up) { return from_bits(as_ushort(x) + (up == (as_short(x) < 0) ? -1 : 1)); }

half each_nextafter_half(half x, half towards)
{
    if (!(x < towards || x > towards))
        return x == towards ? towards : x + towards;
    return step_from(x == 0 ? copysign(x, towards) : x, x < towards);
}

// Second results

half each_fract_half(half x, half *whole)
{
    float floored;
    const half fraction = fract((float)x, &floored);
    whole[lane_element()] = floored;
    return fraction == 1 ? 0x1.ffcp-1h : fraction;
}

#define WITH_SECOND(name, Narrow, Wide) \
    half each_##name##_half(half x, Narrow *second) \
    { \
        Wide wide; \
        const float first = name((float)x, &wide); \
        second[lane_element()] = wide; \
        return first; \
    }
WITH_SECOND(modf, half, float)
WITH_SECOND(sincos, half, float)
WITH_SECOND(frexp, int, int)
WITH_SECOND(lgamma_r, int, int)

half each_remquo_half(half x, half y, int *quotient) { return remquo((float)x, (float)y, quotient + lane_element()); }

// Conversions. An integer that a `float` has to round is far beyond every `half`.

#define DIRECTED(Wide) \
    static half Wide##_rte(Wide x) { return x; } \
    static half Wide##_rtp(Wide x) { return (half)x < x ? step_from(x, true) : (half)x; } \
    static half Wide##_rtn(Wide x) { return (half)x > x ? step_from(x, false) : (half)x; } \
    static half Wide##_rtz(Wide x) { return from_bits(as_ushort((half)x) - (fabs((Wide)(half)x) > fabs(x))); }
DIRECTED(float)
DIRECTED(double)

#define CONVERSION(T, mode, rounded) \
    half each_convert_half##mode##_##T(T x) { return rounded(x); } \
    half each_convert_halfN##mode##_##T(T x) { return rounded(x); }
#define CONVERSIONS(T, Wide) \
    CONVERSION(T, , Wide##_rte) CONVERSION(T, _rte, Wide##_rte) CONVERSION(T, _rtp, Wide##_rtp) \
    CONVERSION(T, _rtn, Wide##_rtn) CONVERSION(T, _rtz, Wide##_rtz)
#define THROUGH_FLOAT(T) CONVERSIONS(T, float)
FOR_SIGNED(THROUGH_FLOAT)
FOR_UNSIGNED(THROUGH_FLOAT)
THROUGH_FLOAT(float)
CONVERSIONS(double, double)

// Moves

void each_vstoreN_half(half x, size_t offset, half *to) { to[offset * lane_elements() + lane_element()] = x; }

#define PICK(N, M) \
    OVERLOAD ushort##M libclc_shuffle(ushort##N, ushort##M); \
    OVERLOAD ushort##M libclc_shuffle2(ushort##N, ushort##N, ushort##M); \
    OVERLOAD half##M shuffle(half##N x, ushort##M mask) { return as_half##M(libclc_shuffle(as_ushort##N(x), mask)); } \
    OVERLOAD half##M shuffle2(half##N x, half##N y, ushort##M mask) \
    { \
        return as_half##M(libclc_shuffle2(as_ushort##N(x), as_ushort##N(y), mask)); \
    }
#define PICKS(N) PICK(N, 2) PICK(N, 4) PICK(N, 8) PICK(N, 16)
PICKS(2)
PICKS(4)
PICKS(8)
PICKS(16)
