// What the builtins in this folder share.
//
// A call to a builtin `name` whose first argument is, or is a vector of or a pointer to, `type`
// becomes a call to `each_name_type` for each element. An `N` in that name stands for any digits.
// Scalar arguments, and those for a parameter that is a vector, are repeated. Address spaces do not
// matter, surplus arguments are dropped and missing ones are zero. In a wide kernel, a
// `wide_name_type` takes the place of `each_name_type`.
//
// An overload here with the call's full signature comes first, and hides clang's others from the
// code after it. Failing both, a builtin on `half` is called on `float`, and any other is libclc's.
//
// A call to `libclc_name` from here goes to libclc's own `name`.

#pragma once
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define OVERLOAD __attribute__((overloadable))

// Adding this rounds a small number to an integer, which then stands in the sum's low bits.
#define ROUNDER 0x1.8p23f

#define FOR_NARROW_SIGNED(X) X(char) X(short)
#define FOR_NARROW_UNSIGNED(X) X(uchar) X(ushort)
#define FOR_SIGNED(X) FOR_NARROW_SIGNED(X) X(int) X(long)
#define FOR_UNSIGNED(X) FOR_NARROW_UNSIGNED(X) X(uint) X(ulong)
#define FOR_WIDE_INTEGERS(X) X(int) X(uint) X(long) X(ulong)

// Which element an `each_` function is called for, and of how many.
OVERLOAD uint lane_element(void);
OVERLOAD uint lane_elements(void);

// `lane_name` is the lane IR operation of that name.
#define DECLARE_OPERATIONS(T) \
    OVERLOAD T lane_mul_high(T, T); \
    OVERLOAD T lane_mul_high_unsigned(T, T);
FOR_WIDE_INTEGERS(DECLARE_OPERATIONS)
// Unlike `fmin` and `fmax`, these count -0 as less than +0 on every device.
OVERLOAD float lane_min(float, float);
OVERLOAD float lane_max(float, float);
OVERLOAD double lane_min(double, double);
OVERLOAD double lane_max(double, double);
OVERLOAD uint lane_leading_zeros(uint);
OVERLOAD uint lane_pop_count(uint);
OVERLOAD float lane_rsqrt(float);
OVERLOAD float lane_native_exp2(float);
OVERLOAD float lane_native_log2(float);
OVERLOAD float lane_native_sin(float);
OVERLOAD float lane_native_cos(float);

// Whether the `lane_native_*` operations exist.
OVERLOAD bool lane_is_gpu(void);
// Whether `lane_from_half` does.
OVERLOAD bool lane_converts_halves(void);
OVERLOAD float lane_from_half(uint);
OVERLOAD void lane_fence(void);
