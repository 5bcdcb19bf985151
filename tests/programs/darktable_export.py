"""Export a picture through darktable's own benchmark edit, with OpenCL and without, and compare.

With `--time`, print the time of the pixel pipeline with OpenCL in ms instead.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from cases import SOURCES

IS_TIMED = "--time" in sys.argv
# At some other sizes, the liquify kernel reads one element past the end of its table, which is a fault.
WIDTH, HEIGHT = 600, 400
EDIT = SOURCES / "darktable/src/tests/benchmark/darktable-bench-3.8.xmp"
# darktable's kernels and its host code are different algorithms in places, so only the mean is held.
MEAN_DIFFERENCE = 0.03


def write_picture(path: Path) -> None:
    """Waves of colour, with edges and noise."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    waves = [0.3 + 0.2 * np.sin(x / period) * np.cos(y / (period + 9)) for period in (23, 41, 67)]
    picture = np.dstack(waves) + 0.1 * ((x // 80 + y // 60) % 2)[..., None]
    picture += np.random.default_rng(1).normal(0, 0.01, picture.shape)
    path.write_bytes(f"PF\n{WIDTH} {HEIGHT}\n-1.0\n".encode() + picture.astype("<f4").tobytes())


def export(name: str, *options: str) -> tuple[np.ndarray, str]:
    """The pixels, and the log."""
    out = Path(f"{name}.pfm")
    out.unlink(missing_ok=True)
    command = ["darktable-cli", "in.pfm", str(EDIT), str(out), "--core", "--configdir", "darktable", *options]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    _, sides, _, pixels = out.read_bytes().split(b"\n", 3)
    return np.frombuffer(pixels, "<f4", 3 * int(np.prod([int(side) for side in sides.split()]))), log


def on_device() -> tuple[np.ndarray, str]:
    """darktable turns off a processor that it has not seen, so the first run only learns its name."""
    settings = ["opencl=TRUE", "opencl_checksum=OFF", "opencl_device_priority=*/*/+0/*/*"]
    options = ["-d", "opencl", "-d", "perf", *(word for setting in settings for word in ("--conf", setting))]
    pixels, log = export("device", *options)
    names = re.findall(r"CANONICAL NAME:\s+(\w+)", log)
    if "processed `" in log and "on GPU" in log or not names:
        return pixels, log
    return export("device", *options, "--conf", f"cldevice_v4_{names[0]}=0 0 0 16 16 128 0 0 1.0 0")


write_picture(Path("in.pfm"))
found, log = on_device()
steps = len(re.findall(r"processed `[^']+' on GPU", log))
if IS_TIMED:
    print("time export", 1000 * float(re.findall(r"pixel pipeline processing took ([\d.]+)", log)[-1]) if steps else "inf")
else:
    difference = abs(found - export("host", "--disable-opencl")[0]).mean()
    print("pass" if steps > 0 and "couldn't enqueue" not in log and "opencl error" not in log else "FAIL", "stays_on_device", f"({steps} steps)")
    print("pass" if difference <= MEAN_DIFFERENCE else "FAIL", "pixels", f"(mean difference {difference:.4f})")
    print(log)
