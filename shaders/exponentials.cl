// `float` exponentials and logarithms, without the tables that make libclc's slow on vectors, and
// the `native_` functions. The polynomials are minimax fits over the stated intervals.
#include "prelude.h"

#define LOG10_2_F 0.301029996f
#define LOG2_10_F 3.32192809f

// Unlike `clamp`, this keeps a NaN.
static float limit(float x, float low, float high)
{
    x = x < low ? low : x;
    return high < x ? high : x;
}

static float power_of_two(uint exponent) { return as_float((exponent + 127) << 23); }

// e^r * 2^n, for r within half of ln 2 from zero, and n + ROUNDER in `rounded`.
static float scaled_exp(float r, float rounded)
{
    float p = 0.00139411481f;
    p = p * r + 0.00836319663f;
    p = p * r + 0.0416663736f;
    p = p * r + 0.166665763f;
    p = p * r + 0.5f;
    p = p * r + 1;
    p = p * r + 1;
    // Two factors reach both subnormal and infinite results.
    const uint n = as_uint(rounded) - as_uint(ROUNDER), first = (int)n >> 1;
    return p * power_of_two(first) * power_of_two(n - first);
}

float each_exp_float(float x)
{
    if (lane_is_gpu()) {
        const float rounded = fmin(fmax(x * M_LOG2E_F + ROUNDER, ROUNDER - 126), ROUNDER + 126);
        const float fraction = fma(x, 1.92596303e-8f, fma(x, M_LOG2E_F, ROUNDER - rounded));
        return lane_native_exp2(fraction) * power_of_two(as_uint(rounded));
    }
    x = limit(x, -104, 89);
    const float rounded = x * M_LOG2E_F + ROUNDER, n = rounded - ROUNDER;
    return scaled_exp(n * -1.42860677e-6f + (n * -0.693145752f + x), rounded);
}

float each_exp2_float(float x)
{
    if (lane_is_gpu())
        return x < -126 ? lane_native_exp2(x + 64) * 0x1p-64f : lane_native_exp2(x);
    x = limit(x, -151, 129);
    const float rounded = x + ROUNDER;
    return scaled_exp((x - (rounded - ROUNDER)) * M_LN2_F, rounded);
}

// Splits x into 2^exponent * m, with m between 2/3 and 4/3, and returns ln m.
static float split_log(float x, float *exponent)
{
    const bool is_tiny = x < FLT_MIN;
    const uint bits = as_uint(is_tiny ? x * 0x1p23f : x);
    const int power = (bits - as_uint(2.0f / 3)) & 0xFF800000;
    *exponent = power * 0x1p-23f + (is_tiny ? -23.0f : 0.0f);
    const float f = as_float(bits - power) - 1;
    float p = -0.130539462f;
    p = p * f + 0.137566045f;
    p = p * f - 0.121485531f;
    p = p * f + 0.14054206f;
    p = p * f - 0.166830286f;
    p = p * f + 0.200073227f;
    p = p * f - 0.249997288f;
    p = p * f + 0.333332717f;
    p = p * f - 0.5f;
    return (p * f) * f + f;
}

// `finite` where x is positive and finite, and else what every logarithm gives.
static float log_or_special(float x, float finite)
{
    if (lane_is_gpu())
        return as_uint(x) - 1 < as_uint(FLT_MAX) ? finite : lane_native_log2(x * 0x1p64f);
    const float special = x == 0 ? -INFINITY : x > 0 ? x : NAN;
    return as_uint(x) - 1 < as_uint(FLT_MAX) ? finite : special;
}

float each_log_float(float x)
{
    float exponent;
    const float mantissa = split_log(x, &exponent);
    return log_or_special(x, exponent * M_LN2_F + mantissa);
}

float each_log2_float(float x)
{
    float exponent;
    const float mantissa = split_log(x, &exponent);
    return log_or_special(x, mantissa * M_LOG2E_F + exponent);
}

// x^y for a positive, normal x and a finite y. The logarithm needs more bits than a float has, so
// each `_low` holds what rounding lost.
static float ordinary_power(float x, float y)
{
    const int power = (as_uint(x) - as_uint(M_SQRT1_2_F)) & 0xFF800000;
    const float exponent = power * 0x1p-23f, m = as_float(as_uint(x) - power);

    // ln m is twice the inverse hyperbolic tangent of (m - 1) / (m + 1).
    const float sum = m + 1, inverse = 1 / sum, s = (m - 1) * inverse, square = s * s;
    const float s_low = (fma(-s, sum, m - 1) - s * (m - (sum - 1))) * inverse;
    const float series = (((square * (1.0f / 11) + 1.0f / 9) * square + 1.0f / 7) * square + 0.2f) * square + 1.0f / 3;
    const float tail = square * (s * series + s_low) + s_low;

    const float scale = 2 * M_LOG2E_F, scale_low = 3.85192598e-08f;
    const float rough = fma(s, scale, exponent);
    const float rest = fma(s, scale, exponent - rough) + (s * scale_low + tail * scale);
    const float logarithm = rough + rest, logarithm_low = rest - (logarithm - rough);

    const float product = limit(y * logarithm, -151, 129), rounded = product + ROUNDER;
    const float product_low = limit(y * logarithm_low + fma(y, logarithm, -product), -0.001f, 0.001f);
    return scaled_exp((product - (rounded - ROUNDER) + product_low) * M_LN2_F, rounded);
}

#define POWER(name) \
    OVERLOAD float libclc_##name(float, float); \
    float each_##name##_float(float x, float y) \
    { \
        const bool is_ordinary = x >= FLT_MIN && x < INFINITY && fabs(y) < INFINITY; \
        return is_ordinary ? ordinary_power(x, y) : libclc_##name(x, y); \
    }
POWER(pow)
POWER(powr)

// A `native_` function is the hardware's on a GPU. A CPU has none that is worth the error.
#define NATIVE(name, on_gpu) \
    float each_native_##name##_float(float x) { return lane_is_gpu() ? on_gpu : name(x); }
NATIVE(exp, lane_native_exp2(x * M_LOG2E_F))
NATIVE(exp2, lane_native_exp2(x))
NATIVE(exp10, lane_native_exp2(x * LOG2_10_F))
NATIVE(log, lane_native_log2(x) * M_LN2_F)
NATIVE(log2, lane_native_log2(x))
NATIVE(log10, lane_native_log2(x) * LOG10_2_F)
NATIVE(sin, lane_native_sin(x))
NATIVE(cos, lane_native_cos(x))
NATIVE(tan, lane_native_sin(x) / lane_native_cos(x))

float each_native_sqrt_float(float x) { return sqrt(x); }
float each_native_rsqrt_float(float x) { return rsqrt(x); }
float each_native_recip_float(float x) { return 1 / x; }
float each_native_divide_float(float a, float b) { return a / b; }
float each_native_powr_float(float x, float y) { return native_exp2(y * native_log2(x)); }
