#!/usr/bin/env python3
"""Times `cufault inspect` on a short and a long trace, in a 200x60 pseudo-terminal. Needs no GPU.

    scripts/measure_inspect.py --cufault target/release/cufault

The traces are recorded first, from this same script as a driver-API program. A time runs from the
start of the process, or from a key, to the last byte of the frame that answers it.
"""

import argparse
import ctypes
import json
import os
import pty
import re
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from pathlib import Path

FRAME_END = b"\x1b[?2026l"
KERNELS, STREAMS, BUFFERS = 32, 4, 64
KERNEL = """
.visible .entry step{}(.param .u64 in, .param .u64 out, .param .u32 count, .param .u32 stride) {{
    .reg .u32 %r<2>;
    .reg .u64 %rd<3>;
    ld.param.u64 %rd0, [in];
    ld.param.u32 %r0, [stride];
    mul.wide.u32 %rd1, %r0, 4;
    add.u64 %rd2, %rd0, %rd1;
    ld.global.u32 %r1, [%rd2];
    ret;
}}"""

# Each key is timed, under its group's name. "\r" is Enter, and "\x1b" Escape.
KEYS = {
    "move along the chain": "gjjjjjj",
    "change the view": "23456" * 3 + "2",
    "scroll": "g" + "j" * 30 + " " * 10 + "G" + "k" * 30,
    "jump to a problem": "ppPP",
    "search": "/step1[0-5]\rnnnNN\x1b",
    "filter": "ffinished\rgG\x1b",
    "go to a launch and open it": ":700\r\r]]]4]]]5]]]2G[[3[[4[[",
}


def workload(launches: int) -> None:
    """Launches in several streams, with a copy and a wait now and then. The last launch faults."""
    cuda, word = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64

    def get(call: str, *arguments: object) -> ctypes.c_uint64:
        handle = word()
        if status := getattr(cuda, call)(ctypes.byref(handle), *arguments):
            sys.exit(f"{call} returned {status}")
        return handle

    cuda.cuInit(0)
    cuda.cuCtxSetCurrent(get("cuDevicePrimaryCtxRetain", 0))
    ptx = ".version 8.0\n.target sm_75\n.address_size 64" + "".join(map(KERNEL.format, range(KERNELS)))
    module = get("cuModuleLoadData", ptx.encode())
    kernels = [get("cuModuleGetFunction", module, f"step{n}".encode()) for n in range(KERNELS)]
    streams = [get("cuStreamCreate", 1) for _ in range(STREAMS)]
    buffers = [get("cuMemAlloc_v2", word(4096)).value for _ in range(BUFFERS)]
    values = (word * 4)()
    slots = (word * 4)(*(ctypes.addressof(values) + 8 * n for n in range(4)))
    for n in range(launches):
        if n % 100 == 0:
            cuda.cuMemcpyHtoD_v2(word(buffers[n % BUFFERS]), values, word(32))
        if n % 100 == 0 or n == launches - 1:
            cuda.cuCtxSynchronize()
        stride = 1 << 28 if n == launches - 1 else n % 1024
        values[:] = [buffers[n % BUFFERS], buffers[(n + 1) % BUFFERS], n, stride]
        cuda.cuLaunchKernel(kernels[n % KERNELS], 1, 1, 1, 1, 1, 1, 0, streams[n % STREAMS], slots, None)
    cuda.cuCtxSynchronize()


def record(cufault: str, trace: Path, launches: int) -> None:
    """Keeps a trace that is there already."""
    report = trace.with_suffix(".json")
    if report.exists():
        return
    program = [sys.executable, __file__, "--workload", str(launches)]
    options = ["--device", "cpu", "-o", str(trace), "--json", str(report)]
    subprocess.run([cufault, "run", *options, "--", *program], check=False, stderr=subprocess.DEVNULL)
    if [finding["launch"] for finding in json.loads(report.read_text())["findings"]] != [launches]:
        sys.exit(f"the last of {launches} launches is not the one that failed in {trace}")
    listing = subprocess.run([cufault, "report", "--launches", trace], check=True, capture_output=True).stdout
    if (kept := listing.count(b"\n")) != launches:
        sys.exit(f"{trace} has only {kept} of its {launches} launches")


def visit(cufault: str, trace: Path) -> dict[str, float]:
    """The time to open it, the slowest key of each group, and the peak of resident memory."""
    start = time.perf_counter()
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (60, 200))
        os.execvpe(cufault, [cufault, "inspect", str(trace)], {**os.environ, "TERM": "xterm-256color"})

    def frame(since: float) -> float:
        output = b""
        while not output.endswith(FRAME_END):
            output += os.read(terminal, 1 << 16)
        return 1000 * (time.perf_counter() - since)

    def press(key: str) -> float:
        pressed = time.perf_counter()
        os.write(terminal, key.encode())
        return frame(pressed)

    figures = {"open (ms)": frame(start)}
    figures |= {f"{group} (ms)": max(map(press, keys)) for group, keys in KEYS.items()}
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    os.write(terminal, b"q")
    os.waitpid(pid, 0)
    os.close(terminal)
    return figures | {"peak memory (MB)": int(peak) * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cufault", default="cufault")
    parser.add_argument("--launches", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=7, help="each figure is the median of this many")
    parser.add_argument("--traces", type=Path, help="a folder in which to keep the traces for another run")
    parser.add_argument("--workload", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.workload:
        return workload(args.workload)
    rounds: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        traces = {launches: (args.traces or Path(scratch)) / str(launches) for launches in args.launches}
        for launches, trace in traces.items():
            record(args.cufault, trace, launches)
        for _ in range(args.rounds):
            for launches, trace in traces.items():
                for name, figure in visit(args.cufault, trace).items():
                    rounds[name][launches].append(figure)
    print("| |" + "".join(f" {launches:,} launches |" for launches in traces))
    print("|---|" + "---|" * len(traces))
    for name, columns in rounds.items():
        print(f"| {name} |" + "".join(f" {statistics.median(column):.1f} |" for column in columns.values()))


if __name__ == "__main__":
    main()
