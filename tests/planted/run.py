#!/usr/bin/env python3
"""Plants faults in the compiler's passes, and shows that the access verifier rejects each.

It builds one copy of the project, in which the variable PLANTED switches a fault on.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
COPY = ROOT / "target/planted"
# Each is a device and its debug switches.
SETTINGS = [
    ("sim-gen9", "generic"),
    ("cpu", "specialised,lanes8,tally"),
    ("cpu", "specialised,lanes1,tile2x2"),
    ("cpu", "specialised,lanes4,tile2x1"),
    ("sim-gen9", "specialised"),
    ("cpu", "generic"),
]
SWITCH = """
fn is_planted(number: usize) -> bool {
    static PLANTED: std::sync::LazyLock<Option<usize>> =
        std::sync::LazyLock::new(|| std::env::var("PLANTED").ok()?.parse().ok());
    *PLANTED == Some(number)
}
"""
REJECTION = re.compile(r"in `(\w+)`: it is not safe: ([^;\n]*)")


@dataclass
class Fault:
    name: str
    file: str
    code: str
    fault: str


def read_faults() -> list[Fault]:
    files = tomllib.loads((HERE / "faults.toml").read_text(encoding="utf-8"))
    return [Fault(name, file, **it) for file, own in files.items() for name, it in own.items()]


def with_faults(file: str, faults: list[Fault]) -> str:
    """The text of a source file, with each of its faults behind a switch."""
    text = (ROOT / file).read_text(encoding="utf-8")
    insertions: list[tuple[int, int, str]] = []
    for number, it in enumerate(faults):
        if it.file != file:
            continue
        before, right, after = re.split("[«»]", it.code)
        if text.count(before + right + after) != 1:
            sys.exit(f"{file} does not have the code of `{it.name}` exactly once")
        start = text.index(before + right + after) + len(before)
        # Where two faults share code, the longer goes outside.
        opening = f"(if crate::is_planted({number}) {{ {it.fault} }} else {{ "
        insertions += [(start, -len(right), opening), (start + len(right), 0, " })")]
    for position, _, addition in sorted(insertions, reverse=True):
        text = text[:position] + addition + text[position:]
    return text


def build(faults: list[Fault]) -> None:
    changed = {file: with_faults(file, faults) for file in {it.file for it in faults}}
    root = (ROOT / "src/lib.rs").read_text(encoding="utf-8")
    changed["src/lib.rs"] = "#![allow(unused_parens)]\n" + root + SWITCH
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    shutil.rmtree(COPY / "src", ignore_errors=True)
    for file in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        copy = COPY / file
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(changed[file].encode() if file in changed else (ROOT / file).read_bytes())
    # Without debug assertions, only the verifier can object.
    profile = ["opt-level=0", "debug-assertions=false"]
    options = [f"--config=profile.dev.package.cruller.{it}" for it in profile]
    command = ["cargo", "build", "--features=cli", "--bin=cruller", "--target-dir=target"]
    subprocess.run(command + options, cwd=COPY, check=True)


def rejection(planted: str) -> str | None:
    """What the verifier first says of the kernels, with a fault switched on."""
    for device, switches in SETTINGS:
        variables = {"PLANTED": planted, "CRULLER_DEBUG": switches, "CRULLER_STRICT": "1"}
        finished = subprocess.run(
            [COPY / "target/debug/cruller", "test", "--device", device, HERE / "kernels.cl"],
            # With AVX-512, masked stores are never written back.
            env={**os.environ, **variables, "CRULLER_CACHE": "off", "CRULLER_CPU": "x86-64-v3"},
            capture_output=True,
            text=True,
            check=False,
        )
        if found := REJECTION.search(finished.stdout + finished.stderr):
            return f"`{found[1]}` on {device}: {found[2]}"
        if not planted and finished.returncode:
            return finished.stdout + finished.stderr
    return None


def main() -> None:
    faults = read_faults()
    build(faults)
    if complaint := rejection(""):
        sys.exit(f"with no fault planted: {complaint}")
    rejected = 0
    for number, it in enumerate(faults):
        complaint = rejection(str(number))
        rejected += complaint is not None
        print(f"{it.name}: {complaint or 'NOT REJECTED'}", flush=True)
    print(f"{rejected} of {len(faults)} faults are rejected")
    sys.exit(rejected != len(faults))


if __name__ == "__main__":
    main()
