// Exponentials, logarithms and powers, and the `native_` functions.
#include "series.h"

#define LOG10_2_F 0.301029996f
#define LOG2_10_F 3.32192809f

// Splits x into 2^exponent * m, where m is at least `least` and less than twice that.
static OVERLOAD float split(float x, float least, float *exponent)
{
    const bool is_tiny = x < FLT_MIN;
    const uint bits = as_uint(is_tiny ? x * 0x1p23f : x);
    const int power = (bits - as_uint(least)) & 0xFF800000;
    *exponent = power * 0x1p-23f + (is_tiny ? -23.0f : 0.0f);
    return as_float(bits - power);
}

static OVERLOAD double split(double x, double least, double *exponent)
{
    const bool is_tiny = x < DBL_MIN;
    const ulong bits = as_ulong(is_tiny ? x * 0x1p52 : x);
    const ulong biased = (bits + (as_ulong(1.0) - as_ulong(least))) >> 52;
    // Before AVX-512, no vector converts a `long`.
    *exponent = as_double(biased | as_ulong(0x1p52)) - (is_tiny ? 0x1p52 + 1023 + 52 : 0x1p52 + 1023);
    return as_double(bits + as_ulong(1.0) - (biased << 52));
}

// Splits x into 2^exponent * m, with m near 1, and returns ln m.
static OVERLOAD float split_log(float x, float *exponent)
{
    const float f = split(x, 2.0f / 3, exponent) - 1;
    return (log_series(f) * f) * f + f;
}

static OVERLOAD double split_log(double x, double *exponent)
{
    // ln(1 + f) is twice the inverse hyperbolic tangent of s, and 2s is f - sf.
    const double f = split(x, M_SQRT1_2, exponent) - 1, s = f / (2 + f), square = s * s;
    return f - s * (f - 2 * square * atanh_series(square));
}

#define EACH_PRECISION "exponentials.h"
#include "precisions.h"

float each_erf_float(float x)
{
    const float size = fabs(x);
    return size < 1 ? x * erf_series(x * x) : copysign(1 - native_exp2(erfc_series(min(size, 4.0f))), x);
}

// A guess from the bits, and two steps of Newton's method, for x from 1/2 to 4.
static float inverse_cube_root(float x)
{
    float root = as_float(0x54A21D2A - (int)((int)as_uint(x) * (1.0f / 3)));
    for (int step = 0; step < 2; step++)
        root *= (x * root) * (root * root) * (-1.0f / 3) + 4.0f / 3;
    return root;
}

float each_cbrt_float(float x)
{
    float exponent;
    const float mantissa = split(fabs(x), 1.0f, &exponent);
    const float rounded = exponent * (1.0f / 3) + ROUNDER, rest = exponent - 3 * (rounded - ROUNDER);
    const float cube = mantissa * (rest < 0 ? 0.5f : 1 + rest);
    // A guess at the inverse root, good to 4 digits or more, and a step of Newton's method on the root.
    const float inverse = lane_is_gpu() ? lane_native_exp2(lane_native_log2(cube) * (-1.0f / 3)) : inverse_cube_root(cube);
    const float square = inverse * inverse, guess = cube * square;
    const float root = fma(fma(-guess * guess, guess, cube), square * (1.0f / 3), guess);
    const float size = as_float(as_uint(root) + (as_uint(rounded) << 23));
    return is_positive_and_finite(fabs(x)) ? copysign(size, x) : x;
}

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
