"""Run the jobs in a JSON file on the OpenCL implementation of one ICD, and print their buffers."""

import ctypes as ct
import json
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from run_opencl import Device, selected


def sizes(numbers):
    return numbers and (ct.c_size_t * len(numbers))(*numbers)


def run(device, program, job):
    """What each argument holds afterwards, or None if it is not a buffer of its own."""
    with ExitStack() as owner:
        kernel = device.create("clCreateKernel", program, job["kernel"].encode())
        buffers = {}
        for position, (kind, contents) in enumerate(job["arguments"]):
            data = np.array(contents, np.uint8)
            if kind == "buffer":
                buffers[position] = (device.memory(owner, data, None), data)
            if kind in ("buffer", "first"):
                memory = buffers[position if kind == "buffer" else 0][0].handle
                size, value = ct.sizeof(memory), ct.byref(memory)
            else:
                size, value = data.nbytes, data.tobytes() if kind == "value" else None
            device.call("clSetKernelArg", kernel, position, ct.c_size_t(size), value)
        grid = [sizes(job[part]) for part in ("offset", "global", "group")]
        axes = len(job["global"])
        device.call("clEnqueueNDRangeKernel", device.queue, kernel, axes, *grid, 0, None, None)
        results = [None] * len(job["arguments"])
        for position, (memory, data) in buffers.items():
            device.transfer("Read", memory, data)
            results[position] = data.tolist()
        return results


def main(icd, path):
    request = json.loads(Path(path).read_text())
    with selected(icd), ExitStack() as owner:
        device = Device()
        program = device.program(owner, request["source"], request["options"])
        print(json.dumps([run(device, program, job) for job in request["jobs"]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
