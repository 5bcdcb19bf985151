// Conversions to floating point in each rounding mode, the stores of `half` that make them, and those to pixels.
#include "neighbours.cl"

// Rounds to nearest, and steps back if that went the wrong way.
#define DIRECTED(To, From, is_above, is_below, is_outside) \
    static OVERLOAD To To##_rte(From x) { return x; } \
    static OVERLOAD To To##_rtp(From x) \
    { \
        const To nearest = x; \
        return (is_below) ? step_from(nearest, true) : nearest; \
    } \
    static OVERLOAD To To##_rtn(From x) \
    { \
        const To nearest = x; \
        return (is_above) ? step_from(nearest, false) : nearest; \
    } \
    static OVERLOAD To To##_rtz(From x) \
    { \
        const To nearest = x; \
        return step_outwards(nearest, -(is_outside)); \
    }

// `Through` holds every `From` closely enough to round it.
#define CONVERSION(To, From, Through, mode, rounding) \
    To each_convert_##To##mode##_##From(From x) { return To##rounding((Through)x); } \
    To each_convert_##To##N##mode##_##From(From x) { return To##rounding((Through)x); }
#define FOR_MODES(X, ...) \
    X(__VA_ARGS__, , _rte) X(__VA_ARGS__, _rte, _rte) X(__VA_ARGS__, _rtp, _rtp) X(__VA_ARGS__, _rtn, _rtn) \
    X(__VA_ARGS__, _rtz, _rtz)

#define NARROWING(To, From) \
    DIRECTED(To, From, nearest > x, nearest < x, fabs((From)nearest) > fabs(x)) \
    FOR_MODES(CONVERSION, To, From, From)
NARROWING(half, float)
NARROWING(half, double)
NARROWING(float, double)

// `end` is one past the largest `From`, so converting it back saturates.
#define FROM_INTEGER(To, From, end) \
    DIRECTED(To, From, (From)nearest > x || nearest == end, (From)nearest < x, abs((From)nearest) > abs(x) || nearest == end) \
    FOR_MODES(CONVERSION, To, From, From)
FROM_INTEGER(float, int, 0x1p31f)
FROM_INTEGER(float, uint, 0x1p32f)
FROM_INTEGER(float, long, 0x1p63f)
FROM_INTEGER(float, ulong, 0x1p64f)
FROM_INTEGER(double, long, 0x1p63)
FROM_INTEGER(double, ulong, 0x1p64)

// An integer that a `float` has to round is far beyond every `half`.
#define THROUGH_FLOAT(From) FOR_MODES(CONVERSION, half, From, float)
FOR_SIGNED(THROUGH_FLOAT)
FOR_UNSIGNED(THROUGH_FLOAT)

// Clamping first leaves a small number, which an addition rounds and puts in its low bits.
#define SATURATION(To, mode, round, low, high) \
    To each_convert_##To##_sat##mode##_float(float x) \
    { \
        const float inside = fmin(fmax(x, low), high); \
        return as_int(round(low < 0 && isnan(x) ? 0 : inside) + ROUNDER); \
    } \
    To each_convert_##To##N_sat##mode##_float(float x) { return each_convert_##To##_sat##mode##_float(x); }
#define SATURATIONS(To, low, high) \
    SATURATION(To, , trunc, low, high) SATURATION(To, _rtz, trunc, low, high) SATURATION(To, _rte, , low, high)
SATURATIONS(char, -128.0f, 127.0f)
SATURATIONS(uchar, 0.0f, 255.0f)
SATURATIONS(short, -32768.0f, 32767.0f)
SATURATIONS(ushort, 0.0f, 65535.0f)

#define STORE(T, name, rounding, stride) \
    void each_##name##_##T(T x, size_t offset, half *to) { to[offset * (stride) + lane_element()] = half##rounding(x); }
#define STORES(T, mode, rounding) \
    STORE(T, vstore_half##mode, rounding, 1) \
    STORE(T, vstore_halfN##mode, rounding, lane_elements()) \
    STORE(T, vstorea_halfN##mode, rounding, lane_elements() == 3 ? 4 : lane_elements())
FOR_MODES(STORES, float)
FOR_MODES(STORES, double)
