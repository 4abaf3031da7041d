#!/usr/bin/env python3
"""Draw two milliseconds from the middle of a trace of `htj2k run --trace`, as SVG on standard output."""

import json
import sys
from pathlib import Path

SPAN_US, LEFT, WIDTH, TOP, ROW = 2000, 60, 820, 34, 24
COLOURS = {"dwt": "#4477aa", "ht-encode": "#228833", "packetize": "#ccbb44", "download": "#ee6677"}


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{ROW - 6}" fill="{colour}"/>'


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 14}" text-anchor="{anchor}">{text}</text>'


def main() -> None:
    slices = [event for event in json.loads(Path(sys.argv[1]).read_text()) if event["ph"] == "X"]
    start, slots = slices[len(slices) // 2]["ts"], max(event["tid"] for event in slices)
    bottom = TOP + slots * ROW

    def place(time: float) -> float:
        return LEFT + WIDTH * min(max((time - start) / SPAN_US, 0), 1)

    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    for event in slices:
        left, right = place(event["ts"]), place(event["ts"] + event["dur"])
        if right > left and event["cat"] != "batch":
            shapes.append(bar(left, TOP + (event["tid"] - 1) * ROW, right - left, COLOURS.get(event["name"], "#ddd")))
    for index, (name, colour) in enumerate([*COLOURS.items(), ("waiting", "#ddd")]):
        shapes += [bar(LEFT + 120 * index, 6, 18, colour), label(LEFT + 120 * index + 24, 6, name)]
    shapes += [label(6, TOP + slot * ROW, f"slot {slot}") for slot in range(slots)]
    shapes += [label(place(start + us), bottom, f"{us} µs", "middle") for us in range(0, SPAN_US + 1, 500)]
    size = f'width="{LEFT + WIDTH + 40}" height="{bottom + ROW}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print(*shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
