"""Print the least time in ms of some CLBlast routines, each from its call to the end of its work."""

import ctypes
import time
from ctypes import byref, c_double, c_float, c_size_t, c_void_p

import numpy as np
import pyopencl as cl

SECONDS = 2.0
LENGTH, SIDE, WIDE_SIDE = 1 << 22, 768, 2048
ROW_MAJOR, PLAIN, TRANSPOSED, UPPER = 101, 111, 112, 121

library = ctypes.CDLL("libclblast.so.1")
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
random = np.random.default_rng(1)
buffers: list[cl.Buffer] = []


def operand(step: int | None, kind: str = "f") -> list[object]:
    """A new buffer, its offset, and its increment or leading dimension."""
    values = random.uniform(0.5, 1, LENGTH).astype(kind)
    buffers.append(cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values))
    return [c_void_p(buffers[-1].int_ptr), c_size_t(0), *([] if step is None else [c_size_t(step)])]


def product(number: type, kind: str) -> list[object]:
    a, b, c = (operand(SIDE, kind) for _ in range(3))
    return [ROW_MAJOR, PLAIN, PLAIN, side, side, side, number(1), *a, *b, number(0), *c]


length, side, wide, one, zero = c_size_t(LENGTH), c_size_t(SIDE), c_size_t(WIDE_SIDE), c_float(1), c_float(0)
x, y, total, matrix, other = operand(1), operand(1), operand(None), operand(WIDE_SIDE), operand(WIDE_SIDE)
ROUTINES = {
    "Saxpy": [length, c_float(1e-3), *x, *y],
    "Sdot": [length, *total, *x, *y],
    "Snrm2": [length, *total, *x],
    "iSamax": [length, *total, *x],
    "Sgemv": [ROW_MAJOR, PLAIN, wide, wide, one, *matrix, *x, zero, *operand(1)],
    "Sger": [ROW_MAJOR, wide, wide, c_float(1e-3), *x, *y, *matrix],
    "Somatcopy": [ROW_MAJOR, TRANSPOSED, wide, wide, one, *matrix, *other],
    "Sgemm": product(c_float, "f"),
    "Dgemm": product(c_double, "d"),
    "Ssyrk": [ROW_MAJOR, UPPER, PLAIN, side, side, one, *operand(SIDE), zero, *operand(SIDE)],
}

for name, arguments in ROUTINES.items():
    times: list[float] = []
    # The first call builds the kernels.
    while len(times) < 3 or sum(times[1:]) < SECONDS:
        start = time.perf_counter()
        status = getattr(library, f"CLBlast{name}")(*arguments, byref(c_void_p(queue.int_ptr)), None)
        queue.finish()
        times.append(time.perf_counter() - start)
        if status != 0:
            raise SystemExit(f"{name} gave status {status}")
    print("time", name, 1000 * min(times), flush=True)
