#!/usr/bin/env python3
"""Time htj2kenc beside its peers on the same frames at the same coded size, and print the ratios.

With --decode, time htj2kdec beside them on codestreams that OpenJPH made, and check the pixels.
Start it with run.sh, or from the folder that build.sh made, with numpy, Pillow and the plugin on GST_PLUGIN_PATH.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLIPS = {  # name: width, height, layout, depth, GStreamer format
    "uhd": (3840, 2160, "422", 10, "I422_10LE"),
    "hd": (1920, 1080, "422", 10, "I422_10LE"),
    "720p": (1280, 720, "420", 8, "I420"),
    "8k": (7680, 4320, "422", 10, "I422_10LE"),
}
COLUMNS = {  # key: heading, width, format
    "clip": ("clip", "4", ""),
    "mode": ("mode", "9", ""),
    "case": ("case", "8", ""),
    "fps": ("fps", ">8", ".1f"),
    "peer_fps": ("peer fps", ">9", ".1f"),
    "ratio": ("ratio", ">6", ".2f"),
    "ms": ("ms", ">8", ".2f"),
    "peer_ms": ("peer ms", ">8", ".2f"),
    "size_ratio": ("size/peer", ">10", ".4f"),
    "mse": ("mse", ">9", ".4f"),
    "peer_mse": ("peer mse", ">9", ".4f"),
}
Figures = dict[str, float]
Row = dict[str, str | float | None]


def run(program: str, *args: object) -> dict[str, Figures]:
    """Each line of key=value figures that the program prints, by the memory that it names."""
    done = subprocess.run([HERE / program, *map(str, args)], stdout=subprocess.PIPE, text=True, check=True)
    lines = [dict(pair.split("=") for pair in line.split()) for line in done.stdout.splitlines()]
    return {line.get("memory", ""): {k: float(v) for k, v in line.items() if k != "memory"} for line in lines}


def encode_rows(args: argparse.Namespace, name: str, clip: Path) -> Iterator[Row]:
    width, height, layout, depth, format_name = CLIPS[name]
    settings = {"lossless": "", "qfactor": "qfactor=95", "bitrate": f"bitrate={width * height * 2 * 60 // 1000}"}
    on_gpu = args.backend == "cuda"
    cases = (
        [(m, m, "") for m in args.memories]
        if on_gpu
        else [("1 core", "pageable", "threads=1"), ("all", "pageable", "")]
    )
    for mode in args.modes:
        peer: dict[str, Figures] = {}
        for case, memory, threads in cases:
            element = args.element or f"htj2kenc backend={args.backend} {settings[mode]} {threads} {args.set}"
            ours = run("element_bench", clip, len(args.photos), width, height, format_name, memory, element)[memory]
            rate = "lossless" if mode == "lossless" else ours["bytes"] * 8 / width / height
            peer = peer or run(
                "nvjpeg2k_bench" if on_gpu else "openjph_bench", clip, width, height, layout, depth, rate
            )
            theirs = peer[memory if on_gpu else ""]
            yield {
                "clip": name,
                "mode": mode,
                "case": case,
                "fps": ours["fps"],
                "peer_fps": theirs["one_core_fps" if threads else "fps"],
                "ms": ours["latency_ms"],
                "peer_ms": theirs["latency_ms"],
                "size_ratio": round(ours["bytes"] / theirs["bytes"], 4),
            }


def decode_rows(args: argparse.Namespace, name: str, clip: Path) -> Iterator[Row]:
    width, height, layout, depth, format_name = CLIPS[name]
    on_gpu, prefix = args.backend == "cuda", clip.with_name("frame")
    cases = [(m, m, "") for m in args.memories] if on_gpu else [("1 core", "host", "threads=1"), ("all", "host", "")]
    for mode in args.modes:
        coded = (clip, width, height, layout, depth, mode.removesuffix("bpp"), prefix)
        run("openjph_bench", *coded)
        peer = run("nvjpeg2k_decode_bench" if on_gpu else "openjph_decode_bench", *coded)
        for case, memory, threads in cases:
            element = args.element or f"htj2kdec backend={args.backend} {threads} {args.set}"
            figures = (
                {}
                if args.peer_only
                else run("element_bench", clip, len(args.photos), width, height, format_name, memory, element, prefix)
            )
            ours, theirs = figures.get(memory, {}), peer[memory if on_gpu else ""]
            yield {
                "clip": name,
                "mode": mode,
                "case": case,
                "fps": ours.get("fps"),
                "peer_fps": theirs["one_core_fps" if threads else "fps"],
                "ms": ours.get("latency_ms"),
                "peer_ms": theirs["latency_ms"],
                "mse": ours.get("mse"),
                "peer_mse": theirs["mse"],
            }
            if ours.get("mse", 0) > (0 if mode == "lossless" else theirs["mse"] * 1.01):
                sys.exit("compare: the element's pixels are wrong")


def show(row: Row, headings: bool) -> None:
    columns = [(row[key], *column) for key, column in COLUMNS.items() if key in row]
    if headings:
        print(*(format(heading, width) for _, heading, width, _ in columns))
    print(
        *(format("-" if value is None else format(value, spec), width) for value, _, width, spec in columns), flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("backend", choices=["cuda", "cpu"], help="cuda runs against nvJPEG2000, cpu against OpenJPH")
    parser.add_argument("--decode", action="store_true", help="time decoders; a missing element gets dashes")
    decode = "--decode" in sys.argv
    modes = ["lossless", "2bpp"] if decode else ["lossless", "qfactor", "bitrate"]
    memories = ["device", "host"] if decode else ["device", "pinned", "pageable"]
    parser.add_argument("--clips", nargs="+", choices=CLIPS, default=["uhd", "hd"])
    parser.add_argument("--modes", nargs="+", choices=modes, default=modes[:2])
    parser.add_argument("--memories", nargs="+", choices=memories, default=memories, help="where the raw frames lie")
    parser.add_argument("--photos", nargs="+", required=True, type=Path, help="pictures to scale, one for each frame")
    parser.add_argument("--set", default="", help="more properties for htj2kenc or htj2kdec")
    parser.add_argument("--element", help="time this element instead")
    parser.add_argument("--peer-only", action="store_true", help="with --decode: for a machine without GStreamer")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    args = parser.parse_args()
    table: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder) / "clip.yuv"
        for name in args.clips:
            subprocess.run(
                [sys.executable, HERE / "make_clip.py", clip, *map(str, CLIPS[name][:4]), *args.photos], check=True
            )
            for row in (decode_rows if decode else encode_rows)(args, name, clip):
                fps, peer_fps = row["fps"], row["peer_fps"]
                row["ratio"] = (
                    round(fps / peer_fps, 2) if isinstance(fps, float) and isinstance(peer_fps, float) else None
                )
                show(row, headings=not table)
                table.append(row)
    if args.json:
        args.json.write_text(json.dumps(table, indent=1))


if __name__ == "__main__":
    main()
