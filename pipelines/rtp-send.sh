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

# stream INDEX PORT: the rest of a pipeline from its payloader on, with RTCP on the next port.
# Before GStreamer 1.24, rtpbin often fails to end RTCP with the stream, and gst-launch-1.0 never exits.
# An end on its receiving pad always gets through, so the valve passes that, and no packets.
stream() {
    echo "tee name=fork$1 ! session.send_rtp_sink_$1
        fork$1. ! valve drop=true drop-mode=forward-sticky-events ! session.recv_rtp_sink_$1
        session.send_rtp_src_$1 ! udpsink host=$address port=$2
        session.send_rtcp_src_$1 ! udpsink host=$address port=$(($2 + 1)) sync=false async=false" | tr '\n' ' '
}
read -ra video_out <<<"$(stream 0 "$video_port")"
read -ra audio_out <<<"$(stream 1 "$audio_port")"

# The payloader gives each burst of packets its time within the frame, and udpsink waits for that time.
# Fixed SSRCs let a running receiver take up a restarted sender.
exec gst-launch-1.0 -e rtpbin name=session \
    "${video[@]}" ! queue ! htj2kenc preset=low-latency "${@:-qfactor=90}" ! queue ! \
    rtpj2ksclpay pt="$video_type" ssrc=1 mtu="${MTU:-1400}" ! "${video_out[@]}" \
    "${audio[@]}" ! queue ! audioconvert ! audioresample ! "audio/x-raw,rate=$sample_rate,channels=$channels" ! \
    rtpL24pay pt="$audio_type" ssrc=2 min-ptime=1000000 max-ptime=1000000 ! "${audio_out[@]}"
