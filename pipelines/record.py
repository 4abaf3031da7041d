#!/usr/bin/python3
"""Record channels round the clock into MXF segments, with multichannel 24-bit audio.

A segment is FOLDER/channel-N_UTC_INDEX_TIMECODE.mxf. Its first frame's timecode is in its name, since mxfmux writes
00:00:00:00. A channel that fails starts again, and the others go on. Ctrl-C and SIGTERM close the segments whole.
"""

import argparse
import signal
import sys
from collections import deque
from collections.abc import Callable
from datetime import datetime, timezone
from fractions import Fraction
from pathlib import Path
from threading import Thread

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstVideo", "1.0")
from gi.repository import GLib, Gst, GstVideo

RESTART_SECONDS = 2
STOP_SECONDS = 10
# More than can be on their way from the timecode stamper to the muxer.
TIMECODES_KEPT = 4096


def launch_line(number: int, options: argparse.Namespace) -> str:
    video, audio = (source.replace("{channel}", str(number - 1)) for source in (options.video, options.audio))
    frames, seconds = options.rate.as_integer_ratio()
    # MXF counts frames, so videorate and audiorate fill any gap. A cut falls between buffers, so the audio comes in
    # buffers of one frame, which can begin part of a sample early. The queues bridge two seconds of a stalled disk.
    queue = f"queue max-size-buffers=0 max-size-bytes=0 max-size-time={2 * Gst.SECOND}"
    return f"""
        splitmuxsink name=segments muxer=mxfmux max-size-time={round(options.seconds * Gst.SECOND)}
            alignment-threshold={Gst.MSECOND}
            muxer-pad-map="pads,video=\\"jpeg2000_video_sink_%u\\",audio_0=\\"bwf_audio_sink_%u\\""
        {video} ! videorate ! video/x-raw,framerate={frames}/{seconds}
            ! timecodestamper name=stamper source=last-known drop-frame=true post-messages=true
            ! htj2kenc post-messages=false {options.properties} ! image/x-jpc ! {queue} ! segments.video
        {audio} ! audioconvert dithering=none ! audiorate ! audio/x-raw,format=S24LE
            ! audiobuffersplit output-buffer-duration={seconds}/{frames} ! {queue} ! segments.audio_0
    """


class Channel:
    """A pipeline of its own, so that its faults stay its own."""

    def __init__(self, number: int, options: argparse.Namespace, on_end: Callable[["Channel"], None]) -> None:
        self.name = f"channel-{number}"
        self.folder: Path = options.folder
        self.on_end = on_end
        self.stopping = False
        self.has_failed = False
        self.restart_timer = 0
        self.timecodes: deque[tuple[int, str]] = deque(maxlen=TIMECODES_KEPT)
        self.pipeline = Gst.parse_launch_full(launch_line(number, options), None, Gst.ParseFlags.FATAL_ERRORS)
        assert isinstance(self.pipeline, Gst.Pipeline)
        segments = self.pipeline.get_by_name("segments")
        assert segments is not None
        segments.connect("format-location-full", self.name_segment)
        bus = self.pipeline.get_bus()
        bus.enable_sync_message_emission()
        bus.connect("sync-message::element", self.note_timecode)
        bus.add_signal_watch()
        bus.connect("message", self.handle)

    def start(self) -> bool:
        self.restart_timer = 0
        self.timecodes.clear()
        self.pipeline.set_state(Gst.State.PLAYING)
        return GLib.SOURCE_REMOVE

    def stop(self) -> None:
        self.stopping = True
        if self.restart_timer:
            GLib.source_remove(self.restart_timer)
            self.on_end(self)
        else:
            # The event waits for each source, and one of them may be stuck.
            Thread(target=self.pipeline.send_event, args=[Gst.Event.new_eos()], daemon=True).start()

    def note_timecode(self, _bus: Gst.Bus, message: Gst.Message) -> None:
        """Runs before the frame moves on. Python cannot read the frame's own timecode meta."""
        fields = message.get_structure()
        if fields is not None and message.src.get_name() == "stamper":
            timecode = fields.get_value("timecode")
            assert isinstance(timecode, GstVideo.VideoTimeCode)
            self.timecodes.append((fields.get_clock_time("timestamp")[1], timecode.to_string()))

    def name_segment(self, _sink: Gst.Element, index: int, first: Gst.Sample | None) -> str:
        frame = first.get_buffer() if first else None
        timecode = dict(self.timecodes.copy()).get(frame.pts if frame else -1, "unknown")
        now = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%SZ")
        path = self.folder / f"{self.name}_{now}_{index:06}_{timecode.replace(':', '.').replace(';', ',')}.mxf"
        return str(path)

    def handle(self, _bus: Gst.Bus, message: Gst.Message) -> None:
        if message.type == Gst.MessageType.WARNING:
            print(f"{self.name}: warning: {message.parse_warning()[0].message}", file=sys.stderr)
        elif message.type == Gst.MessageType.EOS:
            self.pipeline.set_state(Gst.State.NULL)
            self.on_end(self)
        elif message.type == Gst.MessageType.ERROR and not self.restart_timer:
            print(f"{self.name}: {message.src.get_name()}: {message.parse_error()[0].message}", file=sys.stderr)
            self.has_failed = True
            self.pipeline.set_state(Gst.State.NULL)
            if self.stopping:
                self.on_end(self)
            else:
                self.restart_timer = GLib.timeout_add_seconds(RESTART_SECONDS, self.start)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--channels", type=int, choices=range(1, 65), metavar="N", default=4, help="how many")
    parser.add_argument("--seconds", type=float, default=600, help="the length of a segment")
    parser.add_argument("--rate", type=Fraction, default="25", help="the sources' frame rate, as 50 or 30000/1001")
    parser.add_argument("--properties", default="qfactor=90", help="of htj2kenc; '' is lossless")
    parser.add_argument(
        "--video",
        default="videotestsrc is-live=true pattern=ball ! video/x-raw,format=I422_10LE,width=1280,height=720"
        " ! timecodestamper source=rtc",
        help="a pipeline that gives raw video with timecode; {channel} counts from 0",
    )
    parser.add_argument(
        "--audio",
        default="audiotestsrc is-live=true wave=ticks ! audio/x-raw,rate=48000,channels=8",
        help="a pipeline that gives raw audio; {channel} counts from 0",
    )
    options = parser.parse_args()
    if options.seconds <= 0 or options.rate <= 0:
        parser.error("--seconds and --rate must be above 0")
    return options


def record(options: argparse.Namespace) -> bool:
    """Says whether every channel has run without a fault, and closed its last segment."""
    loop = GLib.MainLoop()

    def on_end(channel: Channel) -> None:
        running.discard(channel)
        if not running:
            loop.quit()

    def on_signal() -> bool:
        for channel in [channel for channel in running if not channel.stopping]:
            channel.stop()
        GLib.timeout_add_seconds(STOP_SECONDS, loop.quit)
        return GLib.SOURCE_CONTINUE

    channels = [Channel(number, options, on_end) for number in range(1, options.channels + 1)]
    running = set(channels)
    for number in (signal.SIGINT, signal.SIGTERM):
        GLib.unix_signal_add(GLib.PRIORITY_HIGH, number, on_signal)
    for channel in channels:
        channel.start()
    loop.run()
    for channel in running:
        print(f"{channel.name}: not closed {STOP_SECONDS} s after the signal", file=sys.stderr)
    return not running and not any(channel.has_failed for channel in channels)


def main() -> None:
    options = parse_options()
    Gst.init(None)
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if record(options) else 1)
    except (GLib.Error, OSError) as error:
        sys.exit(f"record.py: {error}")


if __name__ == "__main__":
    main()
