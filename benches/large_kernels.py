#!/usr/bin/env python3
"""Times `cruller compile` on generated kernels of growing size, and reports its peak memory.

    benches/large_kernels.py target/release/cruller [--sizes N...] [--targets T...] [--kinds K...]

A kernel's size is the number of operators in its source once calls are inlined. Times are those
of the processor, clang's included, so they hold on a busy machine.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_SECONDS, MAX_MIB = 60, 2048
WORDS, TABLE_WORDS = 16, 1024

KERNEL = """{functions}
kernel void run(global uint *data, constant uint *key)
{{
    global uint *own = data + {words} * get_global_id(0);
    uint s[{words}], table[{table}];
    for (int i = 0; i < {table}; i++)
        table[i] = key[i] ^ own[i % {words}];
    for (int i = 0; i < {words}; i++)
        s[i] = own[i];
{body}
    for (int i = 0; i < {words}; i++)
        own[i] = s[i];
}}
"""

FUNCTIONS = """void mix(uint *s, int a, int b, int c, int d, uint k)
{
    s[a] += s[b] + k; s[d] = rotate(s[d] ^ s[a], 16u);
    s[c] += s[d]; s[b] = rotate(s[b] ^ s[c], 12u);
    s[a] += s[b]; s[d] = rotate(s[d] ^ s[a], 8u);
    s[c] += s[d]; s[b] = rotate(s[b] ^ s[c], 7u);
}

constant uint BOX[256] = {%s};

uint look_up(uint a, uint b, uint c, uint d)
{
    return BOX[a & 255] ^ rotate(BOX[b >> 8 & 255], 8u) ^ rotate(BOX[c >> 16 & 255], 16u) ^ BOX[d >> 24];
}

uint expand(const uint *s, uint k)
{
    uint w[64];
    for (int i = 0; i < 64; i++)
        w[i] = k = k * 33 + s[i %% 4];
    return w[k >> 26];
}""" % ", ".join(f"{word * 2654435761 % 2**32}u" for word in range(256))


def straight(rng):
    """A round of a cipher, in which every fourth step looks in the private table."""
    steps = [f"mix(s, {', '.join(map(str, rng.sample(range(WORDS), 4)))}, {rng.getrandbits(32)}u);" for _ in range(4)]
    a, b = rng.sample(range(WORDS), 2)
    return " ".join(steps) + f" s[{a}] ^= table[s[{b}] % {TABLE_WORDS}];", 4 * 13 + 3


def branchy(rng):
    """Branches that differ between work-items, with accesses and now and then a loop in them."""
    a, b, c, d, e = (f"s[{word}]" for word in rng.sample(range(WORDS), 5))
    slot = f"table[{e} % {TABLE_WORDS}]"
    inner = f"{a} ^= key[{d} >> 22];"
    if rng.random() < 0.125:
        inner = f"for (uint n = {d} & 3; n > 0; n--) {a} = {a} * 33 + n;"
    return (
        f"if ({a} & {1 << rng.randrange(32)}u) {{ {b} += rotate({c} ^ {rng.getrandbits(32)}u, 5u) + {slot}; "
        f"{c} = {c} * 5 + {b}; if ({b} < {c}) {inner} }} "
        f"else {{ {slot} = {b} + {d}; {d} = ({d} ^ {b}) + ({c} >> 3); {e} += ({a} & {b}) | {d}; }}"
    ), 25


def tables(rng):
    """Look-ups in a constant table and an argument, and now and then a call with an array of its own."""
    words = lambda count: ", ".join(f"s[{word}]" for word in rng.sample(range(WORDS), count))
    steps = "".join(f"{words(1)} ^= look_up({words(4)}) + key[{rng.randrange(4096)}]; " for _ in range(4))
    if rng.random() < 0.125:
        return steps + f"{words(1)} += expand(s, {words(1)});", 4 * 18 + 10
    return steps, 4 * 18


KINDS = {"straight": straight, "branchy": branchy, "tables": tables}


def generate(kind, size):
    rng, lines, total = random.Random(size), [], 0
    while total < size:
        line, operators = KINDS[kind](rng)
        lines.append("    " + line)
        total += operators
    return KERNEL.format(functions=FUNCTIONS, words=WORDS, table=TABLE_WORDS, body="\n".join(lines))


def measure(cruller, path, target):
    """The seconds and MiB that compiling took, and whether it succeeded."""
    command = [cruller, "compile", path, "--target", target]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "CRULLER_CACHE": "off"})
    _, status, usage = os.wait4(child.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cruller")
    parser.add_argument("--sizes", nargs="+", type=int, default=[2_000, 20_000, 200_000])
    parser.add_argument("--targets", nargs="+", default=["x86-64-v3", "nvidia", "gen9", "gen12lp"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the kernels")
    options = parser.parse_args()
    print("| Kernel | Target | " + " | ".join(f"{size:,}" for size in options.sizes) + " |")
    print("|---|---|" + "--:|" * len(options.sizes))
    is_within_limits = True
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.kinds:
            paths = [(options.keep or Path(scratch)) / f"{kind}-{size}.cl" for size in options.sizes]
            for path, size in zip(paths, options.sizes):
                path.write_text(generate(kind, size))
            for target in options.targets:
                results = [measure(options.cruller, path, target) for path in paths]
                cells = [f"{seconds:.2f} s, {mib:.0f} MiB" if built else "failed" for seconds, mib, built in results]
                print(f"| {kind} | `{target}` | " + " | ".join(cells) + " |", flush=True)
                is_within_limits &= all(built and seconds < MAX_SECONDS and mib < MAX_MIB for seconds, mib, built in results)
    return 0 if is_within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
