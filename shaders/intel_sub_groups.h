// Declares the functions of `cl_intel_subgroups` and its companions, which clang leaves out. This
// is put before the user's source, so its own names are reserved ones.

#define __INTEL_BUILTIN __attribute__((overloadable, convergent))

#define __INTEL_SHUFFLES(T) \
    __INTEL_BUILTIN T intel_sub_group_shuffle(T, uint); \
    __INTEL_BUILTIN T intel_sub_group_shuffle_xor(T, uint); \
    __INTEL_BUILTIN T intel_sub_group_shuffle_down(T, T, uint); \
    __INTEL_BUILTIN T intel_sub_group_shuffle_up(T, T, uint);
#define __INTEL_VECTORS(T) \
    __INTEL_SHUFFLES(T) __INTEL_SHUFFLES(T##2) __INTEL_SHUFFLES(T##3) \
    __INTEL_SHUFFLES(T##4) __INTEL_SHUFFLES(T##8) __INTEL_SHUFFLES(T##16)
__INTEL_VECTORS(char)
__INTEL_VECTORS(uchar)
__INTEL_VECTORS(short)
__INTEL_VECTORS(ushort)
__INTEL_VECTORS(int)
__INTEL_VECTORS(uint)
__INTEL_VECTORS(float)
__INTEL_SHUFFLES(long)
__INTEL_SHUFFLES(ulong)
__INTEL_SHUFFLES(half)
#ifdef cl_khr_fp64
__INTEL_SHUFFLES(double)
#endif

#ifdef __opencl_c_read_write_images
#define __INTEL_READ_WRITE(T, read, write) \
    __INTEL_BUILTIN T read(__read_write image2d_t, int2); \
    __INTEL_BUILTIN void write(__read_write image2d_t, int2, T);
#else
#define __INTEL_READ_WRITE(T, read, write)
#endif

#define __INTEL_BLOCK(T, suffix, N) \
    __INTEL_BUILTIN T##N intel_sub_group_block_read##suffix##N(const __global T *); \
    __INTEL_BUILTIN T##N intel_sub_group_block_read##suffix##N(const __local T *); \
    __INTEL_BUILTIN void intel_sub_group_block_write##suffix##N(__global T *, T##N); \
    __INTEL_BUILTIN void intel_sub_group_block_write##suffix##N(__local T *, T##N); \
    __INTEL_BUILTIN T##N intel_sub_group_block_read##suffix##N(__read_only image2d_t, int2); \
    __INTEL_BUILTIN void intel_sub_group_block_write##suffix##N(__write_only image2d_t, int2, T##N); \
    __INTEL_READ_WRITE(T##N, intel_sub_group_block_read##suffix##N, intel_sub_group_block_write##suffix##N)
#define __INTEL_BLOCKS(T, suffix) \
    __INTEL_BLOCK(T, suffix, ) __INTEL_BLOCK(T, suffix, 2) __INTEL_BLOCK(T, suffix, 4) __INTEL_BLOCK(T, suffix, 8)
__INTEL_BLOCKS(uint, )
__INTEL_BLOCKS(uint, _ui)
__INTEL_BLOCKS(ushort, _us)
__INTEL_BLOCKS(uchar, _uc)
__INTEL_BLOCKS(ulong, _ul)
__INTEL_BLOCK(ushort, _us, 16)
__INTEL_BLOCK(uchar, _uc, 16)
__INTEL_BLOCK(ulong, _ul, 16)

#define intel_sub_group_broadcast sub_group_broadcast
#define intel_sub_group_reduce_add sub_group_reduce_add
#define intel_sub_group_reduce_min sub_group_reduce_min
#define intel_sub_group_reduce_max sub_group_reduce_max
#define intel_sub_group_scan_inclusive_add sub_group_scan_inclusive_add
#define intel_sub_group_scan_inclusive_min sub_group_scan_inclusive_min
#define intel_sub_group_scan_inclusive_max sub_group_scan_inclusive_max
#define intel_sub_group_scan_exclusive_add sub_group_scan_exclusive_add
#define intel_sub_group_scan_exclusive_min sub_group_scan_exclusive_min
#define intel_sub_group_scan_exclusive_max sub_group_scan_exclusive_max
