#!/usr/bin/python3
"""Encode the application's own frames to FOLDER/0.j2c and on, and read each one's timing from the bus.

GST_PLUGIN_PATH=target/release examples/embed.py FOLDER
"""

import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

WIDTH, HEIGHT, FRAMES, RATE = 640, 360, 10, 25


def ramp(index: int) -> Gst.Buffer:
    """A grey ramp that moves a pixel with each frame."""
    frame = Gst.Buffer.new_wrapped(bytes((x + index) % 256 for x in range(WIDTH)) * HEIGHT)
    frame.duration = Gst.SECOND // RATE
    frame.pts = index * frame.duration
    return frame


def main(folder: str) -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(
        f"appsrc name=frames format=time caps=video/x-raw,format=GRAY8,width={WIDTH},height={HEIGHT},framerate={RATE}/1"
        " ! htj2kenc ! multifilesink name=files"
    )
    assert isinstance(pipeline, Gst.Pipeline)
    frames, files = pipeline.get_by_name("frames"), pipeline.get_by_name("files")
    assert frames is not None and files is not None
    files.set_property("location", folder.replace("%", "%%") + "/%d.j2c")

    pipeline.set_state(Gst.State.PLAYING)
    for index in range(FRAMES):
        frames.emit("push-buffer", ramp(index))
    frames.emit("end-of-stream")

    try:
        while (message := pipeline.get_bus().timed_pop(Gst.CLOCK_TIME_NONE)) and message.type != Gst.MessageType.EOS:
            if message.type == Gst.MessageType.ERROR:
                sys.exit(message.parse_error()[0].message)
            if (report := message.get_structure()) is not None and report.has_name("htj2k-frame"):
                number, size, micros = map(report.get_value, ("frame-index", "codestream-bytes", "total-us"))
                print(f"frame {number}: {size} bytes in {micros:.0f} us on {report.get_string('backend')}")
    finally:
        pipeline.set_state(Gst.State.NULL)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
