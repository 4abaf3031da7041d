#!/usr/bin/env bash
# Receives what rtp-send.sh sends, in sync. Ctrl-C ends it, and prints the counts of packets and frames.
#
#   SDP             the session; by default rtp.sdp, which listens on this machine only
#   VIDEO_SINK      a pipeline that takes the codestreams; by default it decodes and shows them
#   AUDIO_SINK      a pipeline that takes the raw audio; by default it plays it
#   LATENCY_MS      how long a late packet is waited for, from its frame's first packet; by default 60
#   SOCKET_BUFFER   bytes of video that the kernel may hold; by default 16 MiB. A warning says if it grants fewer.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/rtp-session.bash"

read -ra video <<<"${VIDEO_SINK:-openjpegdec ! videoconvert ! autovideosink}"
read -ra audio <<<"${AUDIO_SINK:-audioconvert ! audioresample ! autoaudiosink}"
video_caps="media=video,payload=$video_type,clock-rate=90000,encoding-name=JPEG2000-SCL,a-framerate=(string)$frame_rate"
if pixel=$(sdp_value 'a=fmtp:.*pixel=([a-z0-9]+)' 2>/dev/null); then video_caps+=",pixel=$pixel"; fi
audio_caps="media=audio,payload=$audio_type,clock-rate=$sample_rate,encoding-name=L24,channels=$channels"

# A restarted sender has new ports. If rtpbin saw them, it would ignore that sender as an SSRC collision.
socket=(udpsrc address="$address" retrieve-sender-address=false)

# Only udpsrc's log tells the size that the kernel has granted. net.core.rmem_max is its limit.
exec gst-launch-1.0 -e --gst-debug=udpsrc:2 rtpbin name=session latency="${LATENCY_MS:-60}" \
    "${socket[@]}" port="$video_port" caps="application/x-rtp,$video_caps" \
    buffer-size="${SOCKET_BUFFER:-16777216}" ! session.recv_rtp_sink_0 \
    "${socket[@]}" port=$((video_port + 1)) caps=application/x-rtcp ! session.recv_rtcp_sink_0 \
    "${socket[@]}" port="$audio_port" caps="application/x-rtp,$audio_caps" ! session.recv_rtp_sink_1 \
    "${socket[@]}" port=$((audio_port + 1)) caps=application/x-rtcp ! session.recv_rtcp_sink_1 \
    session. ! rtpj2kscldepay ! queue ! "${video[@]}" \
    session. ! rtpL24depay ! queue ! "${audio[@]}"
