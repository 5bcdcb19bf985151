"""The programs, how each is run, and how its verdicts are read."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from platforms import Run

HERE = Path(__file__).resolve().parent
SOURCES = HERE.parents[1] / "target/programs"

# Each check's name, and whether it passed. `None` is a skip.
Verdicts = dict[str, bool | None]


@dataclass
class Case:
    name: str
    command: list[str]
    verdicts: Callable[[Run], Verdicts]
    # The command that repeats only some checks, if there is one.
    only: Callable[[list[str]], list[str]] | None = None


# From across the range: fast and slow hashes, ciphers, tables in local memory, elliptic curves, inflation.
HASHCAT_MODES = [
    *(0, 50, 100, 200, 300, 400, 500, 600, 900, 1000, 1400, 1500, 1700, 1800, 2100, 2400, 3000, 3100, 3200),
    *(5500, 5600, 6000, 6100, 6211, 6900, 7100, 7400, 7500, 7700, 8500, 8600, 8900, 9400, 9700, 10100, 10400),
    *(10900, 11500, 11600, 11700, 12400, 12500, 13100, 13400, 14000, 14900, 15400, 16600, 17200, 17400, 18100),
    *(18700, 19600, 20500, 21700, 22000, 23001, 24700, 25700, 26401, 27800, 28000, 29100, 30000),
]
# Their other tests download data, or skip themselves on every device.
SILX_TESTS = ["addition", "array_utils", "convolution", "doubleword", "kahan", "sparse", "stats"]
PYFAI_TESTS = ["addition", "ocl_azim_csr", "ocl_azim_lut", "ocl_histo", "ocl_sort"]


def by_status(run: Run) -> Verdicts:
    return {"status": run.status == 0}


def by_lines(run: Run) -> Verdicts:
    """For our own scripts, which print `pass NAME` or `FAIL NAME`."""
    found = re.findall(r"^(pass|FAIL) (\w+)", run.output, re.MULTILINE)
    return {name: verdict == "pass" for verdict, name in found} | by_status(run)


def clblast(run: Run) -> Verdicts:
    """Each precision has its own verdict, as a peer may fail only in `half`."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", run.output)
    parts = re.findall(r"Starting tests for the '(\w+)'.*?(\d+) test\(s\) passed.*?(\d+) test\(s\) failed", plain, re.DOTALL)
    verdicts: Verdicts = {name: failed == "0" if int(passed) + int(failed) else None for name, passed, failed in parts}
    return verdicts | {"ends": bool(parts) and run.status in (0, 1)}


def hashcat(run: Run) -> Verdicts:
    """The benchmark starts with the self-test, but exits with 0 even if that fails."""
    return {"self-test": run.status == 0 and "Speed.#" in run.output and "self-test failed" not in run.output}


def openmm(run: Run) -> Verdicts:
    return {"forces": run.status == 0 and "Reference vs. OpenCL" in run.output}


def pytest(name: str, file: Path) -> Case:
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "--tb=short"]

    def verdicts(run: Run) -> Verdicts:
        # A test's parameters name the device, so they are left out.
        found: Verdicts = {}
        for test, word in re.findall(r"::([\w:]+)(?:\[.*\])? (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)", run.output):
            verdict = None if word in ("SKIPPED", "XFAIL") else word in ("PASSED", "XPASS")
            found[test] = verdict if found.get(test) is None else found[test] and verdict is not False
        return found | {"ends": run.status in (0, 1)}

    def only(tests: list[str]) -> list[str]:
        return [*command, *(f"{file}::{test}" for test in tests)] if "ends" not in tests else [*command, str(file)]

    return Case(name, [*command, str(file)], verdicts, only)


def all_cases() -> Iterator[Case]:
    for program in sorted(Path("/usr/bin").glob("clblast_test_x*")):
        yield Case("clblast/" + program.name.removeprefix("clblast_test_"), [str(program)], clblast)
    for mode in HASHCAT_MODES:
        yield Case(f"hashcat/{mode}", ["hashcat", "-b", "-O", "-D", "1,2", "-m", str(mode), "-w", "1"], hashcat)
    for test in ["algorithm", "clmath", "clrandom"]:
        yield pytest(f"pyopencl/{test}", SOURCES / f"pyopencl/test/test_{test}.py")
    packages = Path("/usr/lib/python3/dist-packages")
    for test in SILX_TESTS:
        yield pytest(f"silx/{test}", packages / f"silx/opencl/test/test_{test}.py")
    yield pytest("silx/byte_offset", packages / "silx/opencl/codec/test/test_byte_offset.py")
    for test in PYFAI_TESTS:
        yield pytest(f"pyfai/{test}", packages / f"pyFAI/opencl/test/test_{test}.py")
    yield Case("openmm/installation", [sys.executable, "-m", "openmm.testInstallation"], openmm)
    yield Case("opencv/twins", [sys.executable, str(HERE / "opencv_twins.py")], by_lines)
    yield Case("darktable/export", [sys.executable, str(HERE / "darktable_export.py")], by_lines)
