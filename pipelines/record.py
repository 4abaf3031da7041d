#!/usr/bin/python3
"""Record channels round the clock into MXF segments, with multichannel 24-bit audio.

A segment is FOLDER/channel-N_UTC_INDEX_TIMECODE.mxf. Its first frame's timecode is in its name, since mxfmux writes
00:00:00:00. A channel that fails starts again, and the others go on. Ctrl-C, SIGTERM and SIGHUP close the
segments whole.
"""

import argparse
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime, timezone
from fractions import Fraction
from pathlib import Path
from threading import Event, Thread

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstVideo", "1.0")
from gi.repository import GLib, Gst, GstVideo

RESTART_SECONDS = 2
STOP_SECONDS = 10
# Less than the queues hold, so that filling starts before the other source is held up.
SILENT_SECONDS = 1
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
        {video} ! identity name=video ! videorate ! video/x-raw,framerate={frames}/{seconds}
            ! timecodestamper name=stamper source=last-known drop-frame=true post-messages=true
            ! htj2kenc post-messages=false {options.properties} ! image/x-jpc ! {queue} ! segments.video
        {audio} ! audioconvert dithering=none ! identity name=audio ! audiorate ! audio/x-raw,format=S24LE
            ! audiobuffersplit output-buffer-duration={seconds}/{frames} ! {queue} ! segments.audio_0
    """


def fill_silence(channel: str, tap: Gst.Element, closed: Event) -> None:
    """Reports a live source that stops, and fills in for it, since the muxer would hold the other source back."""
    kind, sink, src = tap.get_name(), tap.sinkpads[0], tap.srcpads[0]
    latest: tuple[float, Gst.Buffer | None] = time.monotonic(), None

    def note(_pad: Gst.Pad, info: Gst.PadProbeInfo) -> Gst.PadProbeReturn:
        nonlocal latest
        latest = time.monotonic(), info.get_buffer()
        return Gst.PadProbeReturn.OK

    sink.add_probe(Gst.PadProbeType.BUFFER, note)
    was_silent = False
    while not closed.wait(0.1):
        arrival, last = latest
        overdue = time.monotonic() - arrival - SILENT_SECONDS
        if was_silent != (overdue > 0):
            was_silent = overdue > 0
            news = f"no {kind} for {SILENT_SECONDS} s" if was_silent else f"{kind} is arriving"
            print(f"{channel}: warning: {news}", file=sys.stderr)
        if was_silent and last is not None and last.pts != Gst.CLOCK_TIME_NONE:
            # videorate and audiorate fill the gap up to this buffer.
            filler = last.copy_deep() if kind == "video" else Gst.Buffer.new()
            assert filler is not None
            filler.pts = last.pts + round(overdue * Gst.SECOND)
            src.push(filler)


class Channel:
    """A pipeline of its own, so that its faults stay its own."""

    def __init__(self, number: int, options: argparse.Namespace, on_end: Callable[["Channel"], None]) -> None:
        self.name = f"channel-{number}"
        self.folder: Path = options.folder
        self.line = launch_line(number, options)
        self.on_end = on_end
        self.stopping = False
        self.has_failed = False
        self.restart_timer = 0
        self.timecodes: deque[tuple[int, str]] = deque(maxlen=TIMECODES_KEPT)
        self.build()

    def build(self) -> None:
        """Each start needs a new pipeline: a used splitmuxsink would reopen its last segment, and so erase it."""
        self.pipeline = Gst.parse_launch_full(self.line, None, Gst.ParseFlags.FATAL_ERRORS)
        self.closed = Event()
        self.last_segments: deque[Path] = deque(maxlen=2)
        self.timecodes.clear()
        self.element("segments").connect("format-location-full", self.name_segment)
        bus = self.pipeline.bus
        bus.enable_sync_message_emission()
        bus.connect("sync-message::element", self.note_timecode)
        bus.add_signal_watch()
        bus.connect("message", self.handle)

    def element(self, name: str) -> Gst.Element:
        assert isinstance(self.pipeline, Gst.Pipeline)
        element = self.pipeline.get_by_name(name)
        assert element is not None
        return element

    def start(self) -> None:
        result = self.pipeline.set_state(Gst.State.PAUSED)
        if result == Gst.StateChangeReturn.NO_PREROLL:
            for kind in ("video", "audio"):
                Thread(target=fill_silence, args=[self.name, self.element(kind), self.closed], daemon=True).start()
        if result != Gst.StateChangeReturn.FAILURE:
            self.pipeline.set_state(Gst.State.PLAYING)

    def send_eos(self) -> None:
        self.closed.set()
        # The event waits for each source, and one of them may be stuck.
        Thread(target=self.pipeline.send_event, args=[Gst.Event.new_eos()], daemon=True).start()

    def stop(self) -> None:
        self.stopping = True
        if not self.restart_timer:
            self.send_eos()

    def close(self) -> None:
        self.closed.set()
        self.pipeline.set_state(Gst.State.NULL)
        self.pipeline.bus.remove_signal_watch()
        # A full disk would otherwise gain empty files at each restart: the one that failed, and one opened after it.
        for segment in self.last_segments:
            if os.path.isfile(segment) and not segment.stat().st_size:
                segment.unlink()

    def restart(self) -> bool:
        self.restart_timer = 0
        self.close()
        if self.stopping:
            self.on_end(self)
        else:
            self.build()
            self.start()
        return GLib.SOURCE_REMOVE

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
        name = f"{self.name}_{now}_{index:06}_{timecode.replace(':', '.').replace(';', ',')}"
        # A name recurs if the clock is set back, or if the recorder starts twice within a second.
        while os.path.exists(path := self.folder / f"{name}.mxf"):
            name += "+"
        self.last_segments.append(path)
        return str(path)

    def handle(self, _bus: Gst.Bus, message: Gst.Message) -> None:
        if message.type == Gst.MessageType.WARNING:
            print(f"{self.name}: warning: {message.parse_warning()[0].message}", file=sys.stderr)
        elif message.type == Gst.MessageType.EOS and not self.restart_timer:
            self.close()
            self.on_end(self)
        elif message.type == Gst.MessageType.ERROR and not self.restart_timer:
            print(f"{self.name}: {message.src.get_name()}: {message.parse_error()[0].message}", file=sys.stderr)
            self.has_failed = True
            # Until the restart, the pipeline writes what it has accepted and closes its segment.
            self.send_eos()
            self.restart_timer = GLib.timeout_add(RESTART_SECONDS * 1000, self.restart)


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
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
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
