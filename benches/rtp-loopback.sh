#!/usr/bin/env bash
# Runs pipelines/rtp-send.sh into pipelines/rtp-receive.sh on loopback, with one frame of noise over and over.
#
#   rtp-loopback.sh [PROPERTY=VALUE...]     properties of htj2kenc; without any, a qfactor that gives 2 bit/pixel
#
# WIDTH, HEIGHT, RATE and FRAMES default to 3840, 2160, 50 and 500. Exits with 0 if every frame arrives whole.
set -euo pipefail
width=${WIDTH:-3840} height=${HEIGHT:-2160} rate=${RATE:-50} frames=${FRAMES:-500}
pipelines=$(dirname "$0")/../pipelines
[ $# -gt 0 ] || set -- qfactor=33
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -r "$work"' EXIT

export SDP=$work/session.sdp
sed -E "s/width=[0-9]+;height=[0-9]+/width=$width;height=$height/; s/framerate:.*/framerate:$rate/" "$pipelines/rtp.sdp" >"$SDP"
picture=(videotestsrc pattern=snow num-buffers=1 ! "video/x-raw,format=I422_10LE,width=$width,height=$height")
gst-launch-1.0 -q "${picture[@]}" ! htj2kenc preset=low-latency "$@" ! filesink location="$work/frame.j2c"
bits=$((8 * $(wc -c <"$work/frame.j2c")))
echo "${width}x$height at $rate fps, $((bits * 1000 / width / height)) bits for 1000 pixels, $((bits * rate / 1000000)) Mbit/s"

VIDEO_SINK=fakesink AUDIO_SINK=fakesink timeout --foreground -s KILL $((frames / rate + 60)) "$pipelines/rtp-receive.sh" >"$work/received" &
receiver=$!
until grep -qs PLAYING "$work/received"; do kill -0 $receiver && sleep 0.1; done

VIDEO_SOURCE="${picture[*]} ! imagefreeze is-live=true num-buffers=$frames ! video/x-raw,framerate=$rate/1" \
    AUDIO_SOURCE="audiotestsrc is-live=true samplesperbuffer=$((48000 / rate)) num-buffers=$frames" \
    "$pipelines/rtp-send.sh" "$@" >"$work/sent"
sleep 1
kill -INT $receiver
wait $receiver

echo "frames-sent=$frames in $(grep -oE '[0-9]+:[0-9:.]{8}' "$work/sent" | tail -n 1), for $((frames / rate)) s of video"
grep -o 'packets-received=.*' "$work/received"
grep -q "packets-lost=0 .*frames-whole=$frames " "$work/received"
