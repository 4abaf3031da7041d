#!/usr/bin/env bash
# Receives what rtp-send.sh sends, with `htj2k receive`. Ctrl-C ends it, and prints the counts of packets and frames.
#
#   SDP             the session; by default rtp.sdp, which listens on this machine only
#   VIDEO_SINK      a pipeline that takes the codestreams; by default they are decoded and shown
#   AUDIO_SINK      a pipeline that takes the raw audio; by default it is played
#   LATENCY_MS      how long a late packet is waited for, from its frame's first packet; by default 1.5 frames
#   SOCKET_BUFFER   bytes of video that the kernel may hold; by default 16 MiB. A warning says if it grants fewer.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"

exec "$htj2k" receive "${SDP:-$(dirname "$0")/rtp.sdp}" ${VIDEO_SINK:+--codestreams "$VIDEO_SINK"} \
    ${AUDIO_SINK:+--audio "$AUDIO_SINK"} ${LATENCY_MS:+--latency "$LATENCY_MS"} ${SOCKET_BUFFER:+--socket-buffer "$SOCKET_BUFFER"}
