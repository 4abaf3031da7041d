#!/usr/bin/env bash
# Sends HTJ2K video (RFC 9828) and L24 audio to the address and ports of an SDP file.
#
#   rtp-send.sh [PROPERTY=VALUE...]     properties of htj2kenc; without any, qfactor=90
#
#   SDP            the session; by default rtp.sdp, which stays on this machine
#   VIDEO_SOURCE   a pipeline that gives the raw video which the session describes; by default a test picture
#   AUDIO_SOURCE   a pipeline that gives raw audio; by default a tick each second
#   MTU            the largest packet, without its IP and UDP headers; by default 1400
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/rtp-session.bash"

if [ -z "${VIDEO_SOURCE:-}" ]; then
    width=$(sdp_value 'a=fmtp:.*width=([0-9]+)')
    height=$(sdp_value 'a=fmtp:.*height=([0-9]+)')
    fraction=$(LC_ALL=C printf '%.0f/1000' "${frame_rate}e3")
    VIDEO_SOURCE="videotestsrc is-live=true horizontal-speed=4 !
        video/x-raw,format=I422_10LE,colorimetry=bt709,width=$width,height=$height,framerate=$fraction"
fi
read -ra video <<<"${VIDEO_SOURCE//$'\n'/ }"
read -ra audio <<<"${AUDIO_SOURCE:-audiotestsrc is-live=true wave=ticks}"

# The payloader gives each burst of packets its time within the frame, and udpsink waits for that time.
# Fixed SSRCs let a running receiver take up a restarted sender.
exec gst-launch-1.0 -e rtpbin name=session \
    "${video[@]}" ! queue ! htj2kenc preset=low-latency "${@:-qfactor=90}" ! queue ! \
    rtpj2ksclpay pt="$video_type" ssrc=1 mtu="${MTU:-1400}" ! session.send_rtp_sink_0 \
    session.send_rtp_src_0 ! udpsink host="$address" port="$video_port" \
    session.send_rtcp_src_0 ! udpsink host="$address" port=$((video_port + 1)) sync=false async=false \
    "${audio[@]}" ! queue ! audioconvert ! audioresample ! "audio/x-raw,rate=$sample_rate,channels=$channels" ! \
    rtpL24pay pt="$audio_type" ssrc=2 min-ptime=1000000 max-ptime=1000000 ! session.send_rtp_sink_1 \
    session.send_rtp_src_1 ! udpsink host="$address" port="$audio_port" \
    session.send_rtcp_src_1 ! udpsink host="$address" port=$((audio_port + 1)) sync=false async=false
