// `float` sine and cosine: short polynomials for ordinary angles, and libclc's for huge ones.
#include "prelude.h"

OVERLOAD float libclc_sin(float);
OVERLOAD float libclc_cos(float);

// Up to here, three parts of pi / 2 reduce an angle closely enough.
#define ORDINARY 0x1p16f

// The sine of x plus a number of quarter turns. The fits are minimax within an eighth of a turn.
static float turned_sine(float x, uint quarters)
{
    const float rounded = x * M_2_PI_F + ROUNDER, turns = ROUNDER - rounded;
    const float r = fma(turns, -0x1.ee59dap-50f, fma(turns, -0x1.777a5cp-25f, fma(turns, 0x1.921fb6p+0f, x)));
    const float square = r * r;
    const float odd = ((-0.000195785295f * square + 0.00833270419f) * square - 0.166666642f) * square;
    const float even = (((2.45381925e-05f * square - 0.00138882559f) * square + 0.0416666642f) * square - 0.5f) * square;
    quarters += as_uint(rounded);
    const float size = quarters & 1 ? even + 1 : odd * r + r;
    return as_float(as_uint(size) ^ (quarters & 2) << 30);
}

float each_sin_float(float x)
{
    const float size = fabs(x);
    return size < ORDINARY ? as_float(as_uint(turned_sine(size, 0)) ^ as_uint(x) ^ as_uint(size)) : libclc_sin(x);
}

float each_cos_float(float x) { return fabs(x) < ORDINARY ? turned_sine(fabs(x), 1) : libclc_cos(x); }

#define SINCOS(V) \
    OVERLOAD V sincos(V x, V *cosine) \
    { \
        *cosine = cos(x); \
        return sin(x); \
    }
SINCOS(float)
SINCOS(float2)
SINCOS(float4)
