"""Run forty OpenCV operations on an OpenCL device, against their twins on the host.

With `--time`, print each one's least time in ms instead, with its upload and download. Any other
arguments name the operations to run.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

IS_TIMED = "--time" in sys.argv
SHAPE = (1080, 1920) if IS_TIMED else (480, 640)
TURN = np.float32([[0.9, 0.1, 5], [-0.1, 0.9, 9]])
SQUARE = np.ones((5, 5), "B")
# Each operation is repeated for at least this long, and this often.
SECONDS, REPEATS = 1.0, 8

random = np.random.default_rng(1)
colour, other, grey = (
    cv2.GaussianBlur(random.integers(0, 256, (*SHAPE, channels), dtype=np.uint8), (0, 0), 1.5) for channels in (3, 3, 1)
)
grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
moved, real = np.roll(grey, 2, 1), grey.astype("f") / 255

# `on` puts an array where the operation is to run.
OPERATIONS: dict[str, Callable[[Callable], Any]] = {
    "add": lambda on: cv2.add(on(colour), on(other)),
    "absdiff": lambda on: cv2.absdiff(on(colour), on(other)),
    "addWeighted": lambda on: cv2.addWeighted(on(colour), 0.3, on(other), 0.7, 1),
    "inplace": lambda on: (lambda a: cv2.add(a, a, a))(on(real.copy())),
    "exp": lambda on: cv2.exp(on(real)),
    "pow": lambda on: cv2.pow(on(real), 2.5),
    "sum": lambda on: cv2.sumElems(on(colour)),
    "minmax": lambda on: cv2.minMaxLoc(on(real))[:2],
    "meanStd": lambda on: cv2.meanStdDev(on(grey))[1],
    "norm": lambda on: cv2.norm(on(real)),
    "count": lambda on: cv2.countNonZero(on(grey)),
    "transpose": lambda on: cv2.transpose(on(colour)),
    "flip": lambda on: cv2.flip(on(colour), -1),
    "gemm": lambda on: cv2.gemm(on(real), on(real), 1, None, 0, flags=cv2.GEMM_2_T),
    "dft": lambda on: cv2.dft(on(real), flags=cv2.DFT_COMPLEX_OUTPUT),
    "gray": lambda on: cv2.cvtColor(on(colour), cv2.COLOR_BGR2GRAY),
    "hsv": lambda on: cv2.cvtColor(on(colour), cv2.COLOR_BGR2HSV),
    "lab": lambda on: cv2.cvtColor(on(colour), cv2.COLOR_BGR2Lab),
    "gauss": lambda on: cv2.GaussianBlur(on(colour), (7, 7), 2),
    "box": lambda on: cv2.blur(on(grey), (5, 5)),
    "median": lambda on: cv2.medianBlur(on(grey), 5),
    "bilateral": lambda on: cv2.bilateralFilter(on(grey), 7, 30, 5),
    "sobel": lambda on: cv2.Sobel(on(grey), cv2.CV_32F, 1, 0),
    "filter2D": lambda on: cv2.filter2D(on(real), -1, SQUARE.astype("f") / 25),
    "erode": lambda on: cv2.erode(on(grey), SQUARE),
    "resize": lambda on: cv2.resize(on(colour), (333, 222)),
    "area": lambda on: cv2.resize(on(colour), (333, 222), interpolation=cv2.INTER_AREA),
    "warp": lambda on: cv2.warpAffine(on(real), TURN, SHAPE[::-1]),
    "pyrDown": lambda on: cv2.pyrDown(on(colour)),
    "pyrUp": lambda on: cv2.pyrUp(on(colour)),
    "thresh": lambda on: cv2.threshold(on(grey), 128, 255, 0)[1],
    "eqHist": lambda on: cv2.equalizeHist(on(grey)),
    "clahe": lambda on: cv2.createCLAHE().apply(on(grey)),
    "integral": lambda on: cv2.integral(on(grey)),
    "harris": lambda on: cv2.cornerHarris(on(real), 3, 3, 0.04),
    "match": lambda on: cv2.matchTemplate(on(real), on(real[:15, :15].copy()), cv2.TM_CCORR_NORMED),
    "nlm": lambda on: cv2.fastNlMeansDenoising(on(grey[:120, :160].copy())),
    "farneback": lambda on: cv2.calcOpticalFlowFarneback(on(grey), on(moved), None, 0.5, 2, 13, 2, 5, 1.1, 0),
    "lk": lambda on: cv2.calcOpticalFlowPyrLK(
        on(grey), on(moved), on(np.float32([[[100 + 9 * i, 100 + 5 * i] for i in range(30)]])), None
    )[0],
    "canny": lambda on: cv2.Canny(on(grey), 50, 150),
}


def result(operation: Callable[[Callable], Any], on_device: bool) -> Any:
    cv2.ocl.setUseOpenCL(on_device)
    found = operation(cv2.UMat if on_device else lambda array: array)
    return found.get() if isinstance(found, cv2.UMat) else found


def least_time(operation: Callable[[Callable], Any]) -> float:
    result(operation, True)
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < REPEATS:
        start = time.perf_counter()
        result(operation, True)
        times.append(time.perf_counter() - start)
    return min(times)


def agrees(operation: Callable[[Callable], Any]) -> bool:
    """Whole numbers may differ by 1, and others by a thousandth of the largest."""
    expected, found = (np.array(result(operation, on_device), dtype="d") for on_device in (False, True))
    limit = 1 if (expected == expected.round()).all() else 1e-3 * abs(expected).max()
    return bool(abs(expected.ravel() - found.ravel()).max() <= limit)


cv2.ocl.setUseOpenCL(True)
if not cv2.ocl.useOpenCL():
    sys.exit("OpenCV found no OpenCL device")
# On the larger picture, Canny's kernel overruns a private stack. That is a fault here, and crashes Intel's run time.
usual = [name for name in OPERATIONS if not (IS_TIMED and name == "canny")]
for name in [word for word in sys.argv if word in OPERATIONS] or usual:
    operation = OPERATIONS[name]
    if IS_TIMED:
        print("time", name, 1000 * least_time(operation), flush=True)
    else:
        print("pass" if agrees(operation) else "FAIL", name, flush=True)
