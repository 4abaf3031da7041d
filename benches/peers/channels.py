#!/usr/bin/env python3
"""Run many live channels in one process, and print how late their frames are, second by second.

Each channel repeats a photograph in v210 at 60 fps, capped at 2 bit/pixel. A frame is late if it spends more than its own
duration in the encoder, and missing if the source had to skip it. The first two seconds and the last are not judged.
Start it with run.sh, or directly with numpy, Pillow, and `htj2k` and `gst-launch-1.0` on the PATH.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZES = {"uhd": (3840, 2160), "hd": (1920, 1080)}
RATE, SETTLING_SECONDS = 60, 2


def make_frame(photo: Path, folder: Path, width: int, height: int, format_name: str) -> Path:
    planar, frame = folder / "planar", folder / "frame"
    subprocess.run(
        [sys.executable, HERE / "make_clip.py", planar, str(width), str(height), "422", "10", photo], check=True
    )
    line = (
        f"filesrc location={planar} ! rawvideoparse format=i422-10le width={width} height={height} ! videoconvert"
        f" ! video/x-raw,format={format_name} ! filesink location={frame}"
    )
    subprocess.run(["gst-launch-1.0", "-q", *line.split()], check=True)
    return frame


def trial(args: argparse.Namespace, count: int, frame: Path, format_name: str) -> dict[str, object]:
    width, height = SIZES[args.clip]
    raw = "video/x-raw(memory:CUDAMemory)" if args.device else "video/x-raw"
    channel = (
        f"filesrc location={frame} blocksize={frame.stat().st_size} ! rawvideoparse width={width} height={height}"
        f" format={format_name.lower().replace('_', '-')} framerate={RATE}/1 ! {'cudaupload !' * args.device} {raw} !"
        f" imagefreeze is-live=true num-buffers={RATE * args.seconds} ! {raw},framerate={RATE}/1"
        f" ! htj2kenc bitrate={width * height * 2 * RATE // 1000} {args.set} ! fakesink sync=false"
    )
    log, before = frame.with_name("log"), os.times()
    log.unlink(missing_ok=True)
    subprocess.run(["htj2k", "run", "--json", str(log), *channel.split() * count], check=True, capture_output=True)
    used = [now - then for now, then in zip(os.times(), before, strict=True)]
    reports = [report for report in map(json.loads, log.read_text().splitlines()) if report["message"] == "htj2k-frame"]
    if args.device and any(report["bytes-uploaded"] > frame.stat().st_size / 10 for report in reports):
        sys.exit("channels: the frames did not stay on the device")
    start, seconds = min(report["queued-ns"] for report in reports), defaultdict(list)
    for report in reports:
        seconds[(report["queued-ns"] - start) // 10**9].append(report["total-us"] / 1000)
    judged = range(SETTLING_SECONDS, args.seconds - 1)
    times = sorted(ms for second in judged for ms in seconds[second])
    return {
        "clip": args.clip,
        "memory": "device" if args.device else "ordinary",
        "channels": count,
        "late": sum(ms > 1000 / RATE for ms in times),
        # A frame at each end of the window can fall on either side of it.
        "missing": max(0, count * (RATE * len(judged) - 1) - len(times)),
        "median_ms": round(times[len(times) // 2], 1),
        "cores": round((used[2] + used[3]) / used[4], 1),
        "mib_each": max(report["device-memory-bytes"] for report in reports) >> 20,
        "longest_ms_by_second": [round(max(seconds[second], default=0)) for second in range(args.seconds)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="+", type=int, metavar="CHANNELS")
    parser.add_argument("--photo", required=True, type=Path, help="the picture that each channel repeats")
    parser.add_argument("--clip", choices=SIZES, default="uhd")
    parser.add_argument("--device", action="store_true", help="frames lie in CUDAMemory, as I422_10LE")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--set", default="", help="more properties for htj2kenc")
    args = parser.parse_args()
    format_name = "I422_10LE" if args.device else "v210"
    with tempfile.TemporaryDirectory() as folder:
        frame = make_frame(args.photo, Path(folder), *SIZES[args.clip], format_name)
        for count in args.counts:
            print(json.dumps(trial(args, count, frame, format_name)), flush=True)


if __name__ == "__main__":
    main()
