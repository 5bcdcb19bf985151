// Includes the file that EACH_PRECISION names twice: with T as `float`, and as `double`.
#include "prelude.h"

#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define EACH(name) JOIN(each_##name##_, T)
#define AS_T JOIN(as_, T)
#define AS_BITS JOIN(as_, Bits)

#define IS_FLOAT (sizeof(T) == sizeof(float))
#define BY_PRECISION(single, twice) (IS_FLOAT ? (T)(single) : (T)(twice))
#define ALL_BITS (IS_FLOAT ? 32 : 64)
#define FRACTION_BITS (IS_FLOAT ? 23 : 52)
#define EXPONENT_BIAS (IS_FLOAT ? 127 : 1023)
// Adding this rounds a small number to an integer, which then stands in the sum's low bits.
#define T_ROUNDER BY_PRECISION(0x1.8p23, 0x1.8p52)
// What rounding a constant to T loses, given what rounding it to `double` does.
#define LOW(constant, rest) ((T)((constant) - (T)(constant) + (rest)))
#define RARELY(condition) __builtin_expect(condition, 0)

#define T float
#define Bits uint
#define Signed int
#include EACH_PRECISION
#undef T
#undef Bits
#undef Signed

#define T double
#define Bits ulong
#define Signed long
#include EACH_PRECISION
#undef T
#undef Bits
#undef Signed

#undef EACH_PRECISION
