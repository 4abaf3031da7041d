#!/usr/bin/env python3
"""Compares htj2kenc with other intra codecs at equal bytes, and prints a table of mean scores for each metric.

A picture is one raw I422_10LE frame in BT.709. Needs numpy and ssimulacra2, the plugin on GST_PLUGIN_PATH, and an
ffmpeg with libvmaf. A codec whose encoder is missing is left out. A rate that a codec cannot reach shows as nan.
"""

import argparse
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from ssimulacra2 import ssimulacra2 as s2  # type: ignore[import-not-found]

RATES = [0.5, 1, 2, 4]
RAW = "-f rawvideo -pix_fmt yuv422p10le -s {w}x{h}"
FFMPEG = f"ffmpeg -v error -y {RAW} -i in.yuv -threads 1 -c:v "
OURS = (
    "gst-launch-1.0 -q filesrc location=in.yuv ! rawvideoparse width={w} height={h} format=i422-10le framerate=25/1"
    " ! htj2kenc bitrate={kbit} tune=%s ! filesink location=out"
)
OPENJPH = "ojph_compress -i in.yuv -o out -dims {{{w},{h}}} -num_comps 3 -signed false -bit_depth 10"
OPENJPH += " -downsamp {{1,1}},{{2,1}},{{2,1}} "
OPENJPEG = "cp in.yuv in.rawl && opj_compress -i in.rawl -o out.j2k -F {w},{h},3,10,u@1x1:2x1:2x1 -mct 0 -I -r {ratio}"
XS = "SvtJpegxsEncApp -i in.yuv -b out -w {w} -h {h} --colour-format yuv422 --input-depth 10 --bpp {bpp:.3f}"
XS += " --coding-signs 2 --coding-vpred 2 --rc 2 --quantization 1"
X264 = FFMPEG + "libx264 -g 1 -bsf:v filter_units=remove_types=6 -f h264 -x264-params crf={crf:.2f} %s out"
DECODE = "ffmpeg -v error -y -threads 1 %s -i out -f rawvideo -pix_fmt yuv422p10le out.yuv"
J2K = DECODE % "-f j2k_pipe"
# The commands that encode and decode. The settings are those of `settings`.
CODECS = {
    "htj2kenc, visual": (OURS % "visual", J2K),
    "htj2kenc, psnr": (OURS % "psnr", J2K),
    "htj2kenc, low-latency": (OURS % "visual preset=low-latency", J2K),
    "OpenJPH, qstep": (OPENJPH + "-qstep {step}", J2K),
    "OpenJPH, qfactor": (OPENJPH + "-qfactor {qfactor}", J2K),
    "OpenJPEG, Part 1": (OPENJPEG + " && mv out.j2k out", J2K),
    "SVT-JPEG-XS": (XS, "SvtJpegxsDecApp -i out -o out.yuv"),
    "APV": (FFMPEG + "liboapv -qp {qp} -f apv out", DECODE % "-f apv"),
    "ProRes": (FFMPEG + "prores_ks -profile:v hq -qscale:v {qscale} -f rawvideo out", DECODE % "-f image2 -c:v prores"),
    "x264 intra": (X264 % "", DECODE % "-f h264"),
    "x264 intra, psnr": (X264 % "-tune psnr", DECODE % "-f h264"),
}
METRICS = ["PSNR", "XPSNR-Y", "PSNR-HVS", "VMAF-NEG", "SSIMULACRA2"]


def settings(x: float, w: int, h: int) -> dict[str, float]:
    """Every codec's setting for about 2^x bit/pixel."""
    return {
        "w": w,
        "h": h,
        "bpp": 2**x,
        "kbit": round(2**x * w * h / 40),
        "ratio": 30 / 2**x,
        "step": 2 ** (-6.5 - 1.4 * x),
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
    # XPSNR takes a first frame for motion, so it gets the picture three times.
    graph = "[0]split[a][b];[1]split[c][d];[a]loop=2:1[e];[c]loop=2:1[f];[f][e]xpsnr=xpsnr.log;[b][d]libvmaf="
    graph += "model=version=vmaf_v0.6.1neg:feature=name=psnr_hvs:log_path=vmaf.log"
    raw = RAW.format(w=w, h=h)
    shell(f"ffmpeg {raw} -i out.yuv {raw} -i in.yuv -filter_complex_threads 1 -lavfi '{graph}' -f null -", folder)
    log = (folder / "xpsnr.log").read_text() + (folder / "vmaf.log").read_text()
    found = [float(re.findall(key, log)[0]) for key in (r"n: +3 +XPSNR y: (\S+)", 'psnr_hvs="(.*?)"', ' vmaf="(.*?)"')]
    source, decoded = (np.fromfile(folder / name, "<u2").astype(float) for name in ("in.yuv", "out.yuv"))
    return [10 * np.log10(1023**2 / np.mean((source - decoded) ** 2)), *found, ssimulacra2(source, decoded, w, h)]


def measure(encode: str, decode: str, folder: Path, w: int, h: int) -> np.ndarray:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", metavar="WIDTHxHEIGHT")
    parser.add_argument("pictures", nargs="+", type=Path)
    args = parser.parse_args()
    w, h = map(int, args.size.split("x"))
    results: dict[str, list[np.ndarray]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        for name, commands in CODECS.items():
            try:
                for picture in args.pictures:
                    Path(temporary, "in.yuv").write_bytes(picture.read_bytes())
                    results.setdefault(name, []).append(measure(*commands, Path(temporary), w, h))
            except subprocess.CalledProcessError as error:
                print(f"{name} is left out: {error.stderr.decode().strip()[-200:]}")
                results.pop(name, None)
    for index, metric in enumerate(METRICS):
        print(f"\n| {metric} | {' | '.join(map(str, RATES))} bit/pixel |\n|---|{'--:|' * len(RATES)}")
        for name, tables in results.items():
            print(f"| {name} | {' | '.join(f'{score:.2f}' for score in np.mean(tables, axis=0)[:, index])} |")


if __name__ == "__main__":
    main()
