#!/usr/bin/env python3
"""Measures rate control on real pictures: fill, PSNR beside OpenJPH, ten generations, CPU time, and the accuracy
of estimated-psnr and target-psnr.

A clip is raw planar YUV, as in photos.yuv:1920x1080:I422_10LE. Needs numpy, matplotlib, the plugin on
GST_PLUGIN_PATH, and ojph_compress and ojph_expand on PATH.
"""

import argparse
import math
import re
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean

import numpy as np
from matplotlib import pyplot

FPS = 25
# For each format: its depth, and its chroma's subsampling across and down.
FORMATS = {"I420": (8, 2, 2), "I420_10LE": (10, 2, 2), "I422_10LE": (10, 2, 1), "Y444_12LE": (12, 1, 1)}
FILL_RATES = [0.5, 0.7, 1, 1.4, 2, 2.8, 4]
RATES = [1, 2, 4]
TARGETS = [38, 44, 50, 56]
TIMED_FRAMES = 40


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


@dataclass(frozen=True)
class Picture:
    data: bytes
    width: int
    height: int
    format: str
    folder: Path

    def file(self, name: str, content: bytes = b"") -> Path:
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def cap(self, bits_a_pixel: float) -> int:
        return self.kilobits(bits_a_pixel) * 1000 // (8 * FPS)

    def kilobits(self, bits_a_pixel: float) -> int:
        return round(bits_a_pixel * self.width * self.height * FPS / 1000)

    def launch(self, *rest: str) -> str:
        layout = f"width={self.width} height={self.height} format={self.format.lower().replace('_', '-')}"
        source = ["filesrc", f"location={self.file('in.yuv', self.data)}", f"blocksize={len(self.data)}"]
        return run("gst-launch-1.0", "-m", *source, *f"! rawvideoparse {layout} framerate={FPS}/1 !".split(), *rest)

    def encode(self, properties: str) -> bytes:
        return self.encode_with_messages(properties)[0]

    def encode_with_messages(self, properties: str) -> tuple[bytes, str]:
        output = self.file("ours.j2c")
        messages = self.launch("htj2kenc", *properties.split(), "!", "filesink", f"location={output}")
        return output.read_bytes(), messages

    def encode_in_openjph(self, step: float) -> bytes:
        (depth, across, down), output = FORMATS[self.format], self.file("theirs.j2c")
        options = f"-dims {{{self.width},{self.height}}} -num_comps 3 -signed false -bit_depth {depth} -qstep {step}"
        options += f" -downsamp {{1,1}},{{{across},{down}}},{{{across},{down}}}"
        run("ojph_compress", "-i", self.file("in.yuv", self.data), "-o", output, *options.split())
        return output.read_bytes()

    def decode(self, codestream: bytes) -> "Picture":
        output = self.file("out.yuv")
        run("ojph_expand", "-i", self.file("in.j2c", codestream), "-o", output)
        return replace(self, data=output.read_bytes())

    def psnr(self, other: "Picture", luma: bool = False) -> float:
        depth = FORMATS[self.format][0]
        word, count = "<u2" if depth > 8 else "u1", self.width * self.height if luma else -1
        ours, theirs = (np.frombuffer(p.data, word, count).astype(np.float32) for p in (self, other))
        return 10 * math.log10((2**depth - 1) ** 2 / float(np.square(ours - theirs).mean(dtype=np.float64)))

    def cpu_seconds(self, properties: str) -> float:
        """For one more frame on one worker, from the best of three runs of each length."""

        def seconds(frames: int) -> float:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            encoder = f"htj2kenc backend=cpu threads=1 pipeline-depth=1 post-messages=false {properties}"
            self.launch(*f"imagefreeze num-buffers={frames} ! {encoder} ! fakesink".split())
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

        short, long = (min(seconds(frames) for _ in range(3)) for frames in (2, 2 + TIMED_FRAMES))
        return (long - short) / TIMED_FRAMES


def pictures(clip: str, folder: Path) -> Iterator[Picture]:
    path, size, name = clip.rsplit(":", 2)
    (width, height), (depth, across, down) = map(int, size.split("x")), FORMATS[name]
    with open(path, "rb") as file:
        while data := file.read((width * height + 2 * (width // across) * (height // down)) * math.ceil(depth / 8)):
            yield Picture(data, width, height, name, folder)


def match_size(encode: Callable[[float], bytes], size: int, low: float, high: float) -> tuple[float, bytes]:
    """The setting at which `encode`, whose size rises with it, comes within 0.05% of `size`, or else nearest."""
    tried: list[tuple[float, float, bytes]] = []
    setting = (low + high) / 2
    while len(tried) < 14 and (not tried or abs(tried[-1][0]) > 0.0005):
        codestream = encode(setting)
        tried.append((math.log(len(codestream) / size), setting, codestream))
        low, high = (setting, high) if len(codestream) < size else (low, setting)
        if len(tried) > 1 and tried[-1][0] != tried[-2][0]:
            (y0, x0, _), (y1, x1, _) = tried[-2:]
            setting = x1 - y1 * (x1 - x0) / (y1 - y0)
        setting = setting if low < setting < high else (low + high) / 2
    return min(tried, key=lambda trial: abs(trial[0]))[1:]


def equal_qfactor(picture: Picture, rate: float) -> str:
    return f"qfactor={match_size(lambda q: picture.encode(f'qfactor={q}'), picture.cap(rate), 60, 100)[0]}"


def psnr_pair(picture: Picture, rate: float) -> tuple[float, float]:
    ours = picture.encode(f"tune=psnr bitrate={picture.kilobits(rate)}")
    theirs = match_size(lambda octaves: picture.encode_in_openjph(2**-octaves), len(ours), 0, 13)[1]
    return picture.psnr(picture.decode(ours)), picture.psnr(picture.decode(theirs))


def estimate_errors(picture: Picture, rate: float) -> list[float]:
    """The estimate less the decoded PSNR, over all samples and over the luma. Empty if it decodes all but exactly."""
    codestream, messages = picture.encode_with_messages(f"bitrate={picture.kilobits(rate)}")
    estimates = [float(value) for value in re.findall(r"estimated-(?:luma-)?psnr=\(double\)([0-9.]+)", messages)]
    if max(estimates) > 90:
        return []
    decoded = picture.decode(codestream)
    return [estimate - picture.psnr(decoded, luma) for estimate, luma in zip(estimates, (False, True), strict=True)]


def target_error(picture: Picture, target: float) -> float:
    return picture.psnr(picture.decode(picture.encode(f"target-psnr={target}"))) - target


def generation_loss(picture: Picture, properties: str) -> float:
    first = last = picture.decode(picture.encode(properties))
    for _ in range(9):
        last = last.decode(last.encode(properties))
    return picture.psnr(first) - picture.psnr(last)


def plot(curves: dict[str, dict[float, tuple[float, float]]], path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rate", "font.size": 9})
    figure, (levels, gains) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for name, curve in curves.items():
        [line] = levels.plot(list(curve), [ours for ours, _ in curve.values()], label=name, linewidth=1)
        levels.plot(list(curve), [theirs for _, theirs in curve.values()], "--", color=line.get_color(), linewidth=1)
        gains.plot(list(curve), [ours - theirs for ours, theirs in curve.values()], "o-")
    levels.set(xlabel="bit/pixel", ylabel="PSNR (dB)", title="htj2kenc, and OpenJPH dashed")
    gains.set(xlabel="bit/pixel", ylabel="dB", title="htj2kenc above OpenJPH at equal bytes")
    levels.legend()
    figure.savefig(path, metadata={"Date": None})


def show(what: str, values: list[float]) -> None:
    print(f"{what}: mean {mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["fill", "psnr", "generations", "cpu", "estimate", "target"])
    parser.add_argument("clips", nargs="+", metavar="PATH:WIDTHxHEIGHT:FORMAT")
    parser.add_argument("--plot", type=Path, help="the SVG file for psnr's curves")
    args = parser.parse_args()
    curves: dict[str, dict[float, tuple[float, float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for clip in args.clips:
            name, frames = Path(clip.rsplit(":", 2)[0]).stem, list(pictures(clip, Path(folder)))
            if args.measure == "fill":
                sizes = [(len(p.encode(f"bitrate={p.kilobits(r)}")), p.cap(r)) for p in frames for r in FILL_RATES]
                show(f"{name}, % of the cap", [100 * size / cap for size, cap in sizes])
                continue
            if args.measure == "estimate":
                errors = [pair for p in frames for rate in FILL_RATES if (pair := estimate_errors(p, rate))]
                show(f"{name}, dB of estimated-psnr above a decode", [pair[0] for pair in errors])
                show(f"{name}, dB of estimated-luma-psnr above a decode", [pair[1] for pair in errors])
                continue
            if args.measure == "target":
                show(f"{name}, dB above target-psnr", [target_error(p, target) for p in frames for target in TARGETS])
                continue
            for rate in RATES:
                what, bitrate = f"{name} at {rate} bit/pixel", f"bitrate={frames[0].kilobits(rate)}"
                if args.measure == "psnr":
                    ours, theirs = zip(*(psnr_pair(picture, rate) for picture in frames), strict=True)
                    curves.setdefault(name, {})[rate] = mean(ours), mean(theirs)
                    show(f"{what}, dB above OpenJPH", [a - b for a, b in zip(ours, theirs, strict=True)])
                elif args.measure == "generations":
                    show(f"{what}, dB lost by qfactor", [generation_loss(p, equal_qfactor(p, rate)) for p in frames])
                    show(f"{what}, dB lost by bitrate", [generation_loss(p, bitrate) for p in frames])
                else:
                    ratios = [p.cpu_seconds(bitrate) / p.cpu_seconds(equal_qfactor(p, rate)) for p in frames]
                    show(f"{what}, CPU time over that of qfactor", ratios)
    if args.plot:
        plot(curves, args.plot)


if __name__ == "__main__":
    main()
