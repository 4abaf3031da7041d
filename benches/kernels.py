#!/usr/bin/env python3
"""Profile one frame's kernels with Nsight Compute, and hold the bus's stage times against them.

The arguments are a gst-launch line up to and including htj2kenc, which gives at least six frames.
"""

import csv
import re
import subprocess
import sys
from collections import defaultdict
from statistics import mean

ONE_AT_A_TIME = ["backend=cuda", "pipeline-depth=1", "row-batch-target-tiles=1", "!", "fakesink"]
METRICS = {"gpu__time_duration.sum": 1e3, "smsp__inst_executed.sum": 1e6, "dram__bytes.sum": 1e6}
STAGES = {"dwt-us": "wavelet", "ht-encode-us": "code_blocks", "packetize-us": "packet"}


def output_of(*command: str) -> list[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def frame_reports(line: list[str]) -> list[dict[str, float]]:
    numbers = re.compile(r"([a-z-]+)=\((?:guint64|double)\)([^,;]+)")
    messages = (text for text in output_of("gst-launch-1.0", "-m", *line) if "htj2k-frame" in text)
    return [{name: float(value) for name, value in numbers.findall(text)} for text in messages]


def launches(line: list[str]) -> list[tuple[str, list[float]]]:
    options = ["--clock-control=none", "--cache-control=none", "--csv", f"--metrics={','.join(METRICS)}"]
    table = [text for text in output_of("ncu", *options, "gst-launch-1.0", "-q", *line) if text.startswith('"')]
    found: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(table):
        found[row["ID"], row["Kernel Name"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    return [(name, [values[key] / unit for key, unit in METRICS.items()]) for (_, name), values in found.items()]


def main() -> None:
    line = [*sys.argv[1:], *ONE_AT_A_TIME]
    reports, profiled = frame_reports(line), launches(line)
    counted = int(sum(report["dispatch-count"] for report in reports))
    print(f"launches: {counted} on the bus, {len(profiled)} in ncu")

    # The first frame has no size to guess from, and so no download kernel.
    reports, profiled = reports[1:], profiled[int(reports[0]["dispatch-count"]) :]
    a_frame = len(profiled) // len(reports)
    kernels = []
    for place in range(a_frame):
        same = profiled[place::a_frame]
        time, instructions, traffic = (mean(values[column] for _, values in same) for column in range(3))
        kernels.append((same[0][0], time))
        print(f"{same[0][0]:28} {time:6.1f} us {instructions:6.2f} M warp instructions {traffic:6.1f} MB")
    for field, part_of_name in STAGES.items():
        ours, theirs = mean(r[field] for r in reports), sum(time for name, time in kernels if part_of_name in name)
        print(f"{field:14} {ours:6.1f} on the bus, {theirs:6.1f} in ncu: {ours / theirs - 1:+.0%}")


if __name__ == "__main__":
    main()
