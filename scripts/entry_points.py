#!/usr/bin/env python3
"""Keeps src/cuda/entry_points.txt, the list of the driver's exports, up with a toolkit's headers.

With --check it fails if the headers declare an entry point that the list lacks. Without, it adds
them, and `cargo test` then names each one that must be hooked or listed as harmless.
"""

import argparse
import re
import sys
from pathlib import Path

LIST = Path(__file__).parent.parent / "src/cuda/entry_points.txt"
HEADING = "# What NVIDIA's headers declare. scripts/entry_points.py adds to it."
HEADERS = ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaVDPAU.h"]
STREAM_SUFFIXES = {"PTDS": "_ptds", "PTSZ": "_ptsz"}


def declared(header: str) -> set[str]:
    """The functions, the revisions that macros put in their place, and their per-thread forms."""
    names = set(re.findall(r"CUresult\s+CUDAAPI\s+(cu\w+)\s*\(", header))
    for kind, name in re.findall(r"#\s*define\s+cu\w+\s+(?:__CUDA_API_(PTDS|PTSZ)\()?(cu\w+)", header):
        names |= {name, name + STREAM_SUFFIXES.get(kind, "")}
    return names - set(re.findall(r"static inline CUresult (cu\w+)", header))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("include", type=Path, help="the folder that holds cuda.h")
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    found = {name for header in HEADERS for name in declared((args.include / header).read_text())}
    listed = set(LIST.read_text().splitlines()) - {HEADING}
    if not args.check:
        LIST.write_text("\n".join([HEADING, *sorted(found | listed), ""]))
    elif found - listed:
        sys.exit(f"{LIST.name} lacks {', '.join(sorted(found - listed))}: run this without --check")


if __name__ == "__main__":
    main()
