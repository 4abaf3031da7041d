#!/usr/bin/env python3
"""Compares htj2kenc with other intra codecs at equal bytes, and prints a table of mean scores.

With --prores, finds the `bitrate` and the `qfactor` that reach the scores of ffmpeg's ProRes 422 and 422 HQ instead.
A clip is raw I422_10LE in BT.709. Needs numpy and ssimulacra2, ffmpeg 9, and the plugin on GST_PLUGIN_PATH.
A codec whose encoder is missing is left out. A rate that a codec cannot reach shows as nan.
"""

import argparse
import functools
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from ssimulacra2 import ssimulacra2 as s2  # type: ignore[import-not-found]

RATES = [0.5, 1, 2, 4]
RAW = "-f rawvideo -pix_fmt yuv422p10le -s {w}x{h}"
FFMPEG = f"ffmpeg -v error -y {RAW} -i in.yuv -threads 1 -c:v "
OURS = (
    "gst-launch-1.0 -q filesrc location=in.yuv ! rawvideoparse width={w} height={h} format=i422-10le framerate=25/1"
    " ! htj2kenc %s ! filesink location=out"
)
OPENJPH = "ojph_compress -i in.yuv -o out -dims {{{w},{h}}} -num_comps 3 -signed false -bit_depth 10"
OPENJPH += " -downsamp {{1,1}},{{2,1}},{{2,1}} "
OPENJPEG = "cp in.yuv in.rawl && opj_compress -i in.rawl -o out.j2k -F {w},{h},3,10,u@1x1:2x1:2x1 -mct 0 -I -r {ratio}"
XS = "SvtJpegxsEncApp -i in.yuv -b out -w {w} -h {h} --colour-format yuv422 --input-depth 10 --bpp {bpp:.3f}"
XS += " --coding-signs 2 --coding-vpred 2 --rc 2 --quantization 1"
APV = "oapv_app_enc -i in.yuv -o out -w {w} -h {h} -z 25 --input-depth 10 --input-csp 2 -q {qp}"
X264 = FFMPEG + "libx264 -g 1 -bsf:v filter_units=remove_types=6 -f h264 -x264-params crf={crf:.2f} out"
PRORES = FFMPEG + "prores_ks -profile:v %s -f rawvideo out"
DECODE = "ffmpeg -v error -y -threads 1 %s -i out -f rawvideo -pix_fmt yuv422p10le out.yuv"
J2K, FROM_PRORES = DECODE % "-f j2k_pipe", DECODE % "-f image2 -c:v prores"
# The commands that encode and decode, with fields from `settings`. The others are compared with the first.
CODECS = {
    "htj2kenc": (OURS % "bitrate={kbit}", J2K),
    "htj2kenc tune=psnr": (OURS % "bitrate={kbit} tune=psnr", J2K),
    "OpenJPH": (OPENJPH + "-qfactor {qfactor}", J2K),
    "OpenJPEG, Part 1": (OPENJPEG + " && mv out.j2k out", J2K),
    "x264 intra": (X264, DECODE % "-f h264"),
    "OpenAPV": (APV, "oapv_app_dec -i out -o out.yuv"),
    "ffmpeg's ProRes": (PRORES % "hq -qscale:v {qscale}", FROM_PRORES),
    "SVT-JPEG-XS": (XS, "SvtJpegxsDecApp -i out -o out.yuv"),
}
# With --prores, these settings are measured, and the result is interpolated between them.
BITS_PER_PIXEL = [1.25, 2.5, 5]
QFACTORS = [85, 93, 97, 99]


def settings(x: float, w: int, h: int) -> dict[str, float]:
    """Every codec's setting for about 2^x bit/pixel."""
    return {
        "w": w,
        "h": h,
        "bpp": 2**x,
        "kbit": round(2**x * w * h / 40),
        "ratio": 30 / 2**x,
        "qfactor": int(np.clip(100 - 20 / 2**x, 1, 100)),
        "qp": int(np.clip(32 - 8 * x, 0, 63)),
        "qscale": int(np.clip(16 / 2.6**x, 1, 64)),
        "crf": np.clip(22 - 8 * x, -11.9, 51),
    }


def linear_rgb(samples: np.ndarray, w: int, h: int) -> np.ndarray:
    y = (samples[: w * h].reshape(h, w) - 64) / 876
    cb, cr = (samples[w * h :].reshape(2, h, w // 2).repeat(2, axis=2) - 512) / 896
    rgb = np.dstack([y + 1.5748 * cr, y - 0.1873 * cb - 0.4681 * cr, y + 1.8556 * cb])
    return np.asarray(s2.srgb_to_linear(255 * rgb.clip(0, 1)))


def ssimulacra2(source: np.ndarray, decoded: np.ndarray, w: int, h: int) -> float:
    """From floats: the package's own entry point rounds to 8 bits, which hides the error at high rates."""
    pair, total = [linear_rgb(samples, w, h) for samples in (source, decoded)], s2.Msssim()
    for _ in range(s2.kNumScales):
        a, b = (s2.make_positive_xyb(s2.linear_rgb_to_xyb(rgb)) for rgb in pair)
        blurred, scale = [s2.blur_image(plane) for plane in (a, b, a * a, b * b, a * b)], s2.MsssimScale()
        scale.avg_ssim, scale.avg_edgediff = s2.ssim_map(*blurred), s2.edge_diff_map(a, blurred[0], b, blurred[1])
        total.scales.append(scale)
        pair = [s2.downsample(rgb, 2, 2) for rgb in pair]
    return float(total.score())


def shell(command: str, folder: Path) -> None:
    subprocess.run(command, shell=True, executable="bash", cwd=folder, check=True, capture_output=True)


def scores(folder: Path, w: int, h: int) -> list[float]:
    """PSNR over all samples, and SSIMULACRA2."""
    source, decoded = (np.fromfile(folder / name, "<u2").astype(float) for name in ("in.yuv", "out.yuv"))
    return [10 * np.log10(1023**2 / np.mean((source - decoded) ** 2)), ssimulacra2(source, decoded, w, h)]


def at_each_rate(encode: str, decode: str, folder: Path, w: int, h: int) -> np.ndarray:
    """The scores at each rate, from the nearest size and the slope to its neighbour. NaN if none is within 25%."""

    @functools.cache
    def coded(command: str) -> bytes:
        shell("set +B; " + command, folder)
        return (folder / "out").read_bytes()

    points, x, goals = {}, -2.0, np.log2(RATES)
    for goal in goals:
        x = max(x + 1, -2)
        tried: list[tuple[float, float, bytes]] = []
        while len(tried) < 8 and (not tried or abs(tried[-1][0]) > 0.03):
            stream = coded(encode.format(**settings(x, w, h)))
            tried.append((np.log2(8 * len(stream) / (w * h)) - goal, x, stream))
            x = np.clip(x - 0.8 * tried[-1][0], -3, 6)
        miss, x, stream = min(tried, key=lambda trial: abs(trial[0]))
        (folder / "out").write_bytes(stream)
        shell(decode, folder)
        points[round(goal + miss, 3)] = scores(folder, w, h)
    rows = []
    for goal in goals:
        near, far = sorted(points, key=lambda size: abs(size - goal))[:2]
        row = points[near] + np.subtract(points[far], points[near]) * (goal - near) / (far - near)
        rows.append(row if abs(goal - near) < 0.32 else row * np.nan)
    return np.array(rows)


def at_one_setting(encode: str, decode: str, folder: Path, w: int, h: int) -> np.ndarray:
    """The scores, and then the bits for each pixel."""
    shell(f"{encode.format(w=w, h=h)} && {decode}", folder)
    return np.array([*scores(folder, w, h), 8 * (folder / "out").stat().st_size / (w * h)])


Measure = Callable[[str, str, Path, int, int], np.ndarray]


def of_frame(measure: Measure, encode: str, decode: str, w: int, h: int, frame: bytes) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.yuv").write_bytes(frame)
        return measure(encode, decode, Path(folder), w, h)


def mean(measure: Measure, encode: str, decode: str, frames: list[bytes], w: int, h: int) -> np.ndarray:
    with ProcessPoolExecutor() as pool:
        results = pool.map(functools.partial(of_frame, measure, encode, decode, w, h), frames)
        return np.asarray(np.mean(list(results), axis=0))


def compare_codecs(frames: list[bytes], w: int, h: int) -> None:
    print(f"| Codec | PSNR at {RATES} bit/pixel | SSIMULACRA2 | Bytes for our SSIMULACRA2 at 2 |\n|---|---|---|--:|")
    ours = None
    for name, commands in CODECS.items():
        try:
            table = mean(at_each_rate, *commands, frames, w, h)
        except subprocess.CalledProcessError as error:
            print(f"{name} is left out: {error.stderr.decode().strip()[-200:]}")
            continue
        ours, known = ours or table[RATES.index(2), 1], ~np.isnan(table[:, 1])
        octaves = np.interp(ours, table[known, 1], np.log2(RATES)[known], left=np.nan, right=np.nan)
        columns = [" / ".join(f"{score:.1f}" for score in column) for column in table.T]
        print(f"| {name} | {' | '.join(columns)} | {2**octaves / 2 - 1:+.0%} |", flush=True)


def replace_prores(frames: list[bytes], w: int, h: int) -> None:
    def ours(settings: list[str]) -> np.ndarray:
        return np.array([mean(at_one_setting, OURS % setting, J2K, frames, w, h) for setting in settings])

    def least(theirs: np.ndarray, values: np.ndarray, table: np.ndarray) -> float:
        """The value that reaches both scores."""
        return float(np.max([np.interp(theirs[i], table[:, i], values, right=np.nan) for i in (0, 1)]))

    capped = ours([f"bitrate={settings(np.log2(bits), w, h)['kbit']}" for bits in BITS_PER_PIXEL])
    fixed = ours([f"qfactor={qfactor}" for qfactor in QFACTORS])
    for profile in ["standard", "hq"]:
        psnr, score, bits = theirs = mean(at_one_setting, PRORES % profile, FROM_PRORES, frames, w, h)
        our_bits = 2 ** least(theirs, np.log2(BITS_PER_PIXEL), capped)
        qfactor = least(theirs, np.array(QFACTORS), fixed)
        print(f"{profile}: {bits:.2f} bit/pixel, {psnr:.1f} dB, SSIMULACRA2 {score:.1f}", end="; ")
        print(f"htj2kenc needs {our_bits:.2f} bit/pixel, or qfactor={qfactor:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", metavar="WIDTHxHEIGHT")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--prores", action="store_true")
    args = parser.parse_args()
    w, h = map(int, args.size.split("x"))
    with args.clip.open("rb") as clip:
        frames = list(iter(lambda: clip.read(4 * w * h), b""))
    (replace_prores if args.prores else compare_codecs)(frames, w, h)


if __name__ == "__main__":
    main()
