// The circular functions that are alike in each precision.

#define PI_LOW LOW(M_PI, 0x1.1a62633145c07p-53)
#define PI_LOWEST BY_PRECISION(-0x1.ee59dap-49, -0x1.f1976b7ed8fbcp-109)
// Up to here, three parts of pi reduce an angle closely enough.
#define ORDINARY_ANGLE BY_PRECISION(0x1p16, 0x1p40)

// As `reduce`, for a positive angle of any size, in integers that are twice as wide as T.
static OVERLOAD T reduce_huge(T x, uint steps, uint quarters, Bits *odd)
{
    // The bits of 1 / pi that come before `start` add only whole turns.
    const uint exponent = AS_BITS(x) >> FRACTION_BITS, lowest = EXPONENT_BIAS + FRACTION_BITS - 31;
    const uint start = min(exponent - lowest, 2 * EXPONENT_BIAS + 1 - lowest) + steps - 1;
    Bits window[3];
    for (int i = 0; i < 3; i++) {
        const uint first = inverse_pi_from(start + i * ALL_BITS);
        window[i] = IS_FLOAT ? first : upsample(first, inverse_pi_from(start + i * ALL_BITS + 32));
    }
    const Bits unit = (Bits)1 << FRACTION_BITS, digits = (AS_BITS(x) & (unit - 1)) | unit;
    const Bits middle = digits * window[1], low = middle + mul_hi(digits, window[2]);
    const Bits half_step = (Bits)1 << (ALL_BITS - 2);
    const Bits high = digits * window[0] + mul_hi(digits, window[1]) + (low < middle) + quarters * half_step;
    *odd = (high + half_step) >> (ALL_BITS - 1);
    const Signed fine = low << 1, coarse = (high << 1 | low >> (ALL_BITS - 1)) + (fine < 0);
    const T scale = BY_PRECISION(0x1p-32, 0x1p-64), step = (steps == 1 ? (T)M_PI : (T)M_PI_2) * scale;
    // The difference is a NaN for an infinite angle.
    return fma((T)coarse, step, fine * (step * scale)) + (x - x);
}

// Adds `quarters` of a turn to x, takes away the nearest multiple of pi / `steps`, and returns
// the rest. The low bit of `odd` is that of the multiple.
static OVERLOAD T reduce(T x, uint steps, uint quarters, Bits *odd)
{
    const T rounded = quarters ? (x * (T)M_1_PI + (T)0.5) + T_ROUNDER : x * (steps * (T)M_1_PI) + T_ROUNDER;
    const T back = quarters ? (T_ROUNDER - rounded) + (T)0.5 : T_ROUNDER - rounded, share = steps == 1 ? 1 : 0.5;
    T rest = fma(back, share * PI_LOWEST, fma(back, share * PI_LOW, fma(back, share * (T)M_PI, x)));
    *odd = AS_BITS(rounded);
    if (RARELY(fabs(x) >= ORDINARY_ANGLE))
        rest = reduce_huge(x, steps, quarters, odd);
    return rest;
}

#define SIGN_IF_ODD(odd) ((odd) << (ALL_BITS - 1))

static OVERLOAD T turned_sine(T x, uint quarters)
{
    Bits odd;
    const T rest = reduce(fabs(x), 1, quarters, &odd), square = rest * rest;
    return AS_T(AS_BITS(sin_series(square) * square * rest + rest) ^ SIGN_IF_ODD(odd));
}

// `value`, negated if x has its sign bit set.
static OVERLOAD T times_sign(T value, T x) { return AS_T(AS_BITS(value) ^ (AS_BITS(x) & SIGN_IF_ODD((Bits)1))); }

T EACH(sin)(T x) { return times_sign(turned_sine(x, 0), x); }

T EACH(cos)(T x)
{
    // For `float`, the series stops an ulp short of 1, so that its rounding errors never pass it.
    const T cosine = turned_sine(x, 1);
    return IS_FLOAT && fabs(x) < (T)0x1p-12 ? 1 : cosine;
}

T EACH(tan)(T x)
{
    Bits odd;
    const T rest = reduce(fabs(x), 2, 0, &odd), square = rest * rest;
    const T tangent = tan_series(square) * square * rest + rest;
    return times_sign(odd & 1 ? -1 / tangent : tangent, x);
}

T EACH(sincos)(T x, T *cosine)
{
    cosine[lane_element()] = cos(x);
    return sin(x);
}
SECOND_RESULT(sincos, UNARY, T, T)

// libclc's functions of half turns, with the signs that OpenCL gives their zeros.
OVERLOAD T libclc_sinpi(T);
OVERLOAD T libclc_cospi(T);
OVERLOAD T libclc_tanpi(T);

T EACH(sinpi)(T x)
{
    const T sine = libclc_sinpi(x);
    return sine == 0 ? copysign((T)0, x) : sine;
}

// Adding zero makes a zero positive.
T EACH(cospi)(T x) { return libclc_cospi(x) + 0; }

T EACH(tanpi)(T x)
{
    const T tangent = libclc_tanpi(x);
    return tangent == 0 ? copysign((T)0, trunc(x / 2) == x / 2 ? x : -x) : tangent;
}

// The angle whose tangent is `ratio`, which is at most 1, or its complement.
static OVERLOAD T small_atan(T ratio, bool is_steep)
{
    const T square = ratio * ratio, angle = atan_series(square) * square * ratio + ratio;
    return is_steep ? (T)M_PI_2 - (angle - PI_LOW / 2) : angle;
}

T EACH(atan)(T x)
{
    const T size = fabs(x), inverse = 1 / size;
    return times_sign(small_atan(size > 1 ? inverse : size, size > 1), x);
}

T EACH(atan2)(T y, T x)
{
    const bool is_steep = fabs(y) > fabs(x);
    const T low = is_steep ? fabs(x) : fabs(y), high = is_steep ? fabs(y) : fabs(x), ratio = low / high;
    // Two zeros, or two infinities, have no ratio.
    const T angle = small_atan(low != high ? ratio : high != 0, is_steep);
    return times_sign(copysign((T)1, x) < 0 ? (T)M_PI - angle : angle, y);
}

// asin |x| up to a half, and half of acos |x| past that.
static OVERLOAD T small_asin(T x)
{
    const bool is_small = fabs(x) <= (T)0.5;
    const T square = is_small ? x * x : (T)0.5 - (T)0.5 * fabs(x), root = sqrt(square), s = is_small ? fabs(x) : root;
    return asin_series(square) * square * s + s;
}

T EACH(asin)(T x)
{
    const T angle = small_asin(x);
    return times_sign(fabs(x) <= (T)0.5 ? angle : (T)M_PI_2 - 2 * angle + PI_LOW / 2, x);
}

T EACH(acos)(T x)
{
    const T angle = times_sign(small_asin(x), x);
    return fabs(x) <= (T)0.5 ? (T)M_PI_2 - angle : 2 * angle + (x < 0 ? (T)M_PI : 0);
}
