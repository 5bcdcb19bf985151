"""Runs a program on one OpenCL platform, with caches and a home folder of its own."""

import os
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

DRIVER = "libopencl_driver.so"


@dataclass
class Run:
    """What became of a program. `log` has the driver's lines, by kind."""

    status: int | None
    output: str
    seconds: float
    log: dict[str, list[str]]

    @property
    def launches(self) -> int:
        return sum(map(int, self.log["completed"]))


@dataclass
class Platform:
    """`icd` is a peer's `.icd` file, or our driver."""

    icd: Path
    home: Path

    @property
    def is_ours(self) -> bool:
        return self.icd.name == DRIVER

    def environment(self) -> dict[str, str]:
        variables = {
            "OCL_ICD_VENDORS": str(self.icd),
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "XDG_CONFIG_HOME": str(self.home / "config"),
            "XDG_DATA_HOME": str(self.home / "data"),
            "CRULLER_CACHE": str(self.home / "cruller"),
            "PYOPENCL_CTX": "0",
            "PYOPENCL_TEST": "0",
            "OPENCV_OPENCL_DEVICE": ":CPU|GPU:",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        # A peer from conda needs its own libraries, and a program may load the system's older ones first.
        own = (self.icd.parent / "../../../lib" / name for name in ("libstdc++.so.6", "libtbb.so.12"))
        if self.icd.parent.match("*/etc/OpenCL/vendors"):
            variables["LD_PRELOAD"] = " ".join(str(path.resolve()) for path in own if path.exists())
        return {**os.environ, **variables}

    def run(self, command: list[str], seconds: float, **variables: str) -> Run:
        """The status is `None` if the program was stopped for taking too long."""
        self.home.mkdir(parents=True, exist_ok=True)
        log, start = self.home / "driver.log", time.monotonic()
        log.write_text("")
        environment = {**self.environment(), "CRULLER_DRIVER_LOG": str(log), **variables}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            done = subprocess.run(command, cwd=self.home, env=environment, timeout=seconds, check=False, **streams)
            status, output = done.returncode, done.stdout
        except subprocess.TimeoutExpired as late:
            status, output = None, late.stdout or b""
        lines: dict[str, list[str]] = defaultdict(list)
        for line in log.read_text().splitlines():
            kind, _, text = line.partition("\t")
            lines[kind].append(text)
        return Run(status, output.decode(errors="replace"), time.monotonic() - start, lines)
