#!/usr/bin/env bash
# Sends HTJ2K video (RFC 9828) and L24 audio to the address and ports of an SDP file, with `htj2k send`.
#
#   rtp-send.sh [PROPERTY=VALUE...]     properties of htj2kenc; without any, qfactor=90
#
#   SDP            the session; by default rtp.sdp, which stays on this machine
#   VIDEO_SOURCE   a pipeline that gives the raw video which the session describes; by default a test picture
#   AUDIO_SOURCE   a pipeline that gives raw audio; by default a tick each second
#   MTU            the largest packet, without its IP and UDP headers; by default 1400
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"

exec "$htj2k" send --sdp "${SDP:-$(dirname "$0")/rtp.sdp}" ${MTU:+--mtu "$MTU"} \
    ${VIDEO_SOURCE:+--video "$VIDEO_SOURCE"} ${AUDIO_SOURCE:+--audio "$AUDIO_SOURCE"} "$@"
