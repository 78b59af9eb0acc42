#!/usr/bin/env python3
"""Takes a picture of `cufault inspect`, as it runs in a real terminal.

    scripts/screenshot.py --cufault target/release/cufault     # the README's, from `cufault demo`
    scripts/screenshot.py --trace TRACE --keys 4 --light -o memory.png

Needs tmux, Pillow and the DejaVu Sans Mono font.
"""

import argparse
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 20, 12, 23, 16
# The foreground, the background, and the two colours that the UI takes from the terminal.
DARK = ("#dcdfe4", "#16181d", {1: "#f0616d", 2: "#4ec27a"})
LIGHT = ("#1f2328", "#ffffff", {1: "#cf222e", 2: "#1a7f37"})


@dataclass(frozen=True)
class Pen:
    foreground: int | None = None
    background: int | None = None
    bold: bool = False
    reverse: bool = False


def capture(command: list[str], size: str, keys: list[str]) -> str:
    """The screen with its escape sequences, once the keys have been pressed."""
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*words: str) -> str:
            server = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket"]
            return subprocess.run([*server, *words], check=True, capture_output=True, text=True).stdout

        def settled() -> str:
            before = ""
            while (screen := tmux("capture-pane", "-p", "-e", "-N")) != before or not screen.strip():
                before = screen
                time.sleep(0.3)
            return screen

        columns, rows = size.split("x")
        tmux("new-session", "-d", "-x", columns, "-y", rows, shlex.join(command))
        try:
            screen = settled()
            if keys:
                tmux("send-keys", *keys)
                screen = settled()
            return screen
        finally:
            tmux("kill-server")


def restyled(pen: Pen, codes: list[int]) -> Pen:
    while codes:
        match codes:
            case [38, 5, colour, *codes]:
                pen = replace(pen, foreground=colour)
            case [48, 5, colour, *codes]:
                pen = replace(pen, background=colour)
            case [0, *codes]:
                pen = Pen()
            case [1 | 22 as code, *codes]:
                pen = replace(pen, bold=code == 1)
            case [7 | 27 as code, *codes]:
                pen = replace(pen, reverse=code == 7)
            case [39, *codes]:
                pen = replace(pen, foreground=None)
            case [49, *codes]:
                pen = replace(pen, background=None)
            case [code, *codes]:
                pen = replace(pen, foreground=code - 30) if 30 <= code < 38 else pen
    return pen


def cells(screen: str) -> Iterator[tuple[int, int, str, Pen]]:
    pen = Pen()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, letter in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if letter:
                yield column, row, letter, pen
                column += 1
            else:
                pen = restyled(pen, [int(code or 0) for code in codes.split(";")])


def xterm_colour(index: int) -> str:
    if index >= 232:
        return "#" + f"{8 + 10 * (index - 232):02x}" * 3
    levels = ((index - 16) // place % 6 for place in (36, 6, 1))
    return "#" + "".join(f"{55 + 40 * level if level else 0:02x}" for level in levels)


def render(screen: str, size: str, light: bool) -> Image.Image:
    foreground, background, basic = LIGHT if light else DARK
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", FONT_SIZE) for weight in ("", "-Bold")]
    columns, rows = map(int, size.split("x"))
    image = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN), background)
    draw = ImageDraw.Draw(image)

    def colour(index: int | None, default: str) -> str:
        return default if index is None else basic.get(index) or xterm_colour(index)

    for column, row, letter, pen in cells(screen):
        ink, paper = colour(pen.foreground, foreground), colour(pen.background, background)
        if pen.reverse:
            ink, paper = paper, ink
        x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        if paper != background:
            draw.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), paper)
        draw.text((x, y - 1), letter, ink, fonts[pen.bold])
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cufault", default="cufault")
    parser.add_argument("--trace", help="a trace or a capsule (default: a new one from `cufault demo`)")
    parser.add_argument("--keys", nargs="*", default=["Up"], help="as `tmux send-keys` names them")
    parser.add_argument("--size", default="110x34", metavar="COLUMNSxROWS")
    parser.add_argument("--light", action="store_true", help="on a white background")
    parser.add_argument("-o", "--output", default=Path(__file__).parent.parent / "docs/inspect.png")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not args.trace:
            args.trace = f"{folder}/trace"
            subprocess.run([args.cufault, "demo", "-o", args.trace], check=True)
        screen = capture([args.cufault, "inspect", args.trace], args.size, args.keys)
    render(screen, args.size, args.light).save(args.output, optimize=True)


if __name__ == "__main__":
    main()
