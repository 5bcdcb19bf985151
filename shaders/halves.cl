// Conversions to and from the bits of a `half`.
#pragma once
#include "prelude.h"

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7C00, HALF_NAN = 0x7E00 };

float each_from_half_ushort(ushort bits)
{
    if (lane_converts_halves()) return lane_from_half(bits);
    const uint size = bits & ~HALF_SIGN;
    const float finite = as_float(size << 13) * 0x1p112f;
    const uint widened = size >= HALF_INFINITY ? size << 13 | as_uint(INFINITY) : as_uint(finite);
    return as_float(widened | (uint)(bits & HALF_SIGN) << 16);
}

ushort each_to_half_float(float x)
{
    const float size = fabs(x);
    const uint bits = as_uint(size);
    // Adding 1/2 leaves a subnormal half's bits, rounded, at the bottom of the sum.
    const uint subnormal = as_uint(size + 0.5f) - as_uint(0.5f);
    const uint normal = (bits - (112u << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    const uint number = size < 0x1p-14f ? subnormal : min(normal, (uint)HALF_INFINITY);
    return (x == x ? number : HALF_NAN) | (as_uint(x) >> 16 & HALF_SIGN);
}

// Rounding to odd on the way through `float` keeps the second rounding right.
ushort each_to_half_double(double x)
{
    const float nearest = x;
    const uint towards_zero = as_uint(nearest) - (fabs((double)nearest) > fabs(x));
    return each_to_half_float(as_float(towards_zero | (nearest != x)));
}
