// Declares `atomic_add` and its kin for 64-bit integers too, as vendors do. This is put before the
// user's source. A declaration hides clang's own of that name, so the 32-bit forms are here as well.

#define __ATOMIC_BUILTIN __attribute__((overloadable))
#define __ATOMICS_ON(T, Pointer) \
    __ATOMIC_BUILTIN T atomic_add(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_sub(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_min(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_max(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_and(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_or(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_xor(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_xchg(Pointer, T); \
    __ATOMIC_BUILTIN T atomic_cmpxchg(Pointer, T, T); \
    __ATOMIC_BUILTIN T atomic_inc(Pointer); \
    __ATOMIC_BUILTIN T atomic_dec(Pointer);
#define __ATOMICS_IN(space) \
    __ATOMICS_ON(int, volatile space int *) \
    __ATOMICS_ON(uint, volatile space uint *) \
    __ATOMICS_ON(long, volatile space long *) \
    __ATOMICS_ON(ulong, volatile space ulong *) \
    __ATOMIC_BUILTIN float atomic_xchg(volatile space float *, float);

__ATOMICS_IN(__global)
__ATOMICS_IN(__local)
#ifdef __opencl_c_generic_address_space
__ATOMICS_IN(__generic)
#endif
