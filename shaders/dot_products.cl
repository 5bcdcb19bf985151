// `cl_khr_integer_dot_product`: the sum of four products of bytes.
#include "prelude.h"

// Whether the three operations exist. The mixed one has the signed bytes first.
OVERLOAD bool lane_has_byte_dots(void);
OVERLOAD uint lane_dot_signed(uint, uint);
OVERLOAD uint lane_dot_unsigned(uint, uint);
OVERLOAD uint lane_dot_mixed(uint, uint);

// An overload of `dot` here would hide those for floats from the code after it, so this file is last.
#define DOT(Result, signs, A, B, operation) \
    OVERLOAD Result dot(A a, B b) \
    { \
        if (lane_has_byte_dots()) \
            return operation; \
        return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; \
    } \
    OVERLOAD Result dot_acc_sat(A a, B b, Result sum) { return add_sat(dot(a, b), sum); } \
    OVERLOAD Result dot_4x8packed_##signs##_##Result(uint a, uint b) { return dot(as_##A(a), as_##B(b)); } \
    OVERLOAD Result dot_acc_sat_4x8packed_##signs##_##Result(uint a, uint b, Result sum) \
    { \
        return dot_acc_sat(as_##A(a), as_##B(b), sum); \
    }
DOT(uint, uu, uchar4, uchar4, lane_dot_unsigned(as_uint(a), as_uint(b)))
DOT(int, ss, char4, char4, lane_dot_signed(as_uint(a), as_uint(b)))
DOT(int, su, char4, uchar4, lane_dot_mixed(as_uint(a), as_uint(b)))
DOT(int, us, uchar4, char4, lane_dot_mixed(as_uint(b), as_uint(a)))
