#!/usr/bin/env python3
"""Run real OpenCL programs on cruller, through the test driver.

A case passes if the driver completed launches, Oclgrind confirms any fault, and each of the program's
own checks passed or does not pass on the peer either. The device is the one that CRULLER_DEVICE names.
"""

import argparse
import fnmatch
import re
import sys
import tempfile
from pathlib import Path

from cases import Case, all_cases
from platforms import Platform


def is_real(kernel: str, case: Case, ours: Platform, seconds: float) -> bool:
    """Whether Oclgrind also finds a stray access, in the launch of `kernel` that faults first."""
    launch = ours.home / "fault.sim"
    launch.unlink(missing_ok=True)
    ours.run(case.command, seconds, CRULLER_DRIVER_CAPTURE=kernel)
    if not launch.exists():
        return False
    options = launch.with_suffix(".options").read_text()
    replay = ["oclgrind-kernel", "--max-errors", "1", "--build-options"]
    # Oclgrind lacks some of `half`. With `short` in its place, every size and address stays the same.
    as_short = "".join(f" -Dhalf{width}=short{width}" for width in ("", 2, 4, 8, 16))
    outputs = (ours.run([*replay, options + more, launch.name], seconds).output for more in ("", as_short))
    return any(re.search(r"Invalid (read|write) of size", output) for output in outputs)


def judge(case: Case, ours: Platform, peer: Platform, seconds: float) -> bool:
    """Run one case, print a line about it, and return whether it passed."""
    run = ours.run(case.command, seconds)
    verdicts = case.verdicts(run)
    failed = [name for name, verdict in verdicts.items() if verdict is False]
    excused = []
    if failed and run.status is not None:
        theirs = case.verdicts(peer.run(case.only(failed) if case.only else case.command, seconds))
        excused = [name for name in failed if not theirs.get(name)]
    faults = {re.findall(r"kernel `(\w+)`", text)[0]: text for text in reversed(run.log["fault"])}
    real = [text for kernel, text in faults.items() if is_real(kernel, case, ours, seconds)]
    # A program may well end early when its own kernel is at fault.
    problems = [f"check `{name}` fails" for name in failed if name not in excused and not (real and name == "ends")]
    problems += [f"fault: {text}" for text in faults.values() if text not in real]
    problems += [f"failed: {text}" for text in dict.fromkeys(run.log["failed"]) if not real]
    problems += ["no check passes"] * (not any(verdicts[name] for name in verdicts if name not in ("ends", "status")))
    problems += ["no launch completed"] * (run.launches == 0) + ["it took too long"] * (run.status is None)

    counts = [list(verdicts.values()).count(verdict) for verdict in (True, None)]
    building = sum(map(float, run.log["built"]))
    print(
        f"{'FAIL' if problems else 'pass'} {case.name}: {counts[0]} checks pass, {counts[1]} skip;",
        f"{run.launches} launches; {run.seconds:.1f} s, of which {building:.1f} s in {len(run.log['built'])} builds",
    )
    if excused:
        print("     the peer does not pass these either:", *excused)
    for text in real:
        print("     Oclgrind confirms:", text)
    if problems:
        causes = [f"{kind}: {text}" for kind in ("rejected", "refused") for text in dict.fromkeys(run.log[kind])]
        print(*(f"     {line[:400]}" for line in (problems + causes)[:12]), sep="\n")
        (ours.home / f"{case.name.replace('/', '-')}.txt").write_text(run.output)
    sys.stdout.flush()
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="libopencl_driver.so")
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns, such as 'hashcat/*'")
    parser.add_argument("--peer", type=Path, default=Path("/etc/OpenCL/vendors/pocl.icd"), help="its .icd file")
    parser.add_argument("--seconds", type=float, default=900, help="the limit for each case")
    parser.add_argument("--keep", type=Path, help="a folder for caches, and the output of cases that fail")
    cli = parser.parse_args()
    cases = [case for case in all_cases() if any(fnmatch.fnmatch(case.name, it) for it in cli.cases)]
    for pattern in cli.cases:
        if not fnmatch.filter([case.name for case in cases], pattern):
            parser.error(f"no case matches `{pattern}`; is its package installed?")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (cli.keep or Path(scratch)).resolve()
        ours, peer = Platform(cli.driver.resolve(), folder / "ours"), Platform(cli.peer.resolve(), folder / "peer")
        passed = sum(judge(case, ours, peer, cli.seconds) for case in cases)
    print(f"{passed} of {len(cases)} cases pass")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
