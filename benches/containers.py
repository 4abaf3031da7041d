#!/usr/bin/env python3
"""Times the muxers and htj2kmxfdemux beside filesink and filesrc alone, and seeks in an MXF file of ten hours."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

STREAM_BYTES = 500_000_000
TEN_HOURS = 10 * 3600 * 25
RUNS = 15
# Each with its raw caps and the encoder's properties.
CLIPS = {
    "HD at 100 Mbit/s": ("width=1920,height=1080", "bitrate=100000"),
    "UHD at 800 Mbit/s": ("width=3840,height=2160", "bitrate=800000"),
}


def play(pipeline: Gst.Element) -> tuple[float, float]:
    """Returns the wall time and the CPU time to the end of the stream."""
    wall, cpu = time.perf_counter(), time.process_time()
    pipeline.set_state(Gst.State.PLAYING)
    bus = pipeline.get_bus()
    assert bus
    message = bus.timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
    times = time.perf_counter() - wall, time.process_time() - cpu
    pipeline.set_state(Gst.State.NULL)
    if message and message.type == Gst.MessageType.ERROR:
        raise SystemExit(message.parse_error())
    return times


def encode(size: str, properties: str, path: Path) -> bytes:
    source = f"videotestsrc num-buffers=1 pattern=snow ! video/x-raw,format=I422_10LE,framerate=25/1,{size}"
    play(Gst.parse_launch(f"{source} ! htj2kenc {properties} ! filesink location={path}"))
    return path.read_bytes()


def write(frame: bytes, muxer: str, path: Path) -> tuple[float, float]:
    path.unlink(missing_ok=True)
    source = "appsrc name=source max-bytes=0 format=time caps=image/x-jpc,framerate=25/1"
    pipeline = Gst.parse_launch(f"{source} ! {muxer} filesink location={path} sync=false")
    assert isinstance(pipeline, Gst.Bin)
    appsrc, buffer = pipeline.get_by_name("source"), Gst.Buffer.new_wrapped(frame)
    assert appsrc
    for _ in range(STREAM_BYTES // len(frame)):
        appsrc.emit("push-buffer", buffer)
    appsrc.emit("end-of-stream")
    return play(pipeline)


def compare(name: str, runs: list[tuple[tuple[float, float], tuple[float, float]]]) -> None:
    """Each run has the times alone, and those with our element."""
    alone, ours = ([min(run[side][clock] for run in runs) for clock in (0, 1)] for side in (0, 1))
    rate = STREAM_BYTES / ours[0] / 1e9
    print(f"{name}: {rate:.2f} GB/s, {alone[0] / ours[0]:.0%} by wall time, {alone[1] / ours[1]:.0%} by CPU time")


def throughput(folder: Path) -> None:
    path = folder / "clip.mxf"
    for name, (size, properties) in CLIPS.items():
        frame = encode(size, properties, path)
        # MXF comes last, since the demuxer reads its file.
        for muxer in ["htj2kmovmux", "htj2kmxfmux"]:
            runs = [(write(frame, "", path), write(frame, f"{muxer} !", path)) for _ in range(RUNS)]
            compare(f"{muxer}, {name}", runs)
        alone = f"filesrc location={path} blocksize={len(frame)} ! fakesink"
        ours = f"filesrc location={path} ! htj2kmxfdemux ! fakesink"
        compare(
            f"Demuxer, {name}", [(play(Gst.parse_launch(alone)), play(Gst.parse_launch(ours))) for _ in range(RUNS)]
        )


def seek(name: str, path: Path) -> None:
    pipeline = Gst.parse_launch(f"filesrc location={path} ! htj2kmxfdemux ! fakesink")
    times = []
    for frame in [None, *random.Random(0).sample(range(TEN_HOURS - 1000), 100)]:
        start = time.perf_counter()
        if frame is None:
            pipeline.set_state(Gst.State.PAUSED)
        else:
            assert pipeline.seek_simple(Gst.Format.TIME, Gst.SeekFlags.FLUSH, frame * Gst.SECOND // 25)
        pipeline.get_state(Gst.CLOCK_TIME_NONE)
        times.append(1000 * (time.perf_counter() - start))
    pipeline.set_state(Gst.State.NULL)
    opening, first, *others = times
    median, worst = statistics.median(others), max(others)
    print(f"{name}: opens in {opening:.1f} ms, first seek {first:.1f} ms, then median {median:.2f}, worst {worst:.1f}")


def seeking(folder: Path) -> None:
    frame, path = folder / "frame.j2c", folder / "long.mxf"
    encode("width=16,height=16", "levels=1 qfactor=10", frame)
    source = f"multifilesrc location={frame} loop=true num-buffers={TEN_HOURS} caps=image/x-jpc,framerate=25/1"
    play(Gst.parse_launch(f"{source} ! htj2kmxfmux ! filesink location={path}"))
    seek("Ten hours", path)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size - 150_000)
    seek("Ten hours, with the end cut off", path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the files go; they take 0.5 GB")
    arguments = parser.parse_args()
    Gst.init([])
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        throughput(Path(folder))
        seeking(Path(folder))


if __name__ == "__main__":
    main()
