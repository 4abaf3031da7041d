#!/usr/bin/env bash
# Serves a live source as an MPEG transport stream over TCP, with a hard cap on every frame.
#
#   live-stream.sh KBITS [PROPERTY=VALUE...]     the cap in kbit/s, and more properties of htj2kenc
#
#   SOURCE       a pipeline that gives live raw video; by default a test picture in 720p50
#   HOST, PORT   where it listens; by default 127.0.0.1 and 5000
#
# Watch it with:  gst-launch-1.0 tcpclientsrc host=127.0.0.1 port=5000 ! decodebin ! videoconvert ! autovideosink
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage
declare -a source
words source "${SOURCE:-videotestsrc is-live=true horizontal-speed=4 !
    video/x-raw,format=I422_10LE,width=1280,height=720,framerate=50/1}"

# The transport stream has labels for these alone, and calls all else sRGB.
labelled='image/x-jpc,colorimetry={bt709,bt601,smpte240m,sRGB}'
hint='This stream carries only BT.709, BT.601 and sRGB. For HDR, BT.2020 and other colours, use htj2k send.'

# A client that falls two seconds behind is dropped, so that it cannot fill the memory.
exec "$htj2k" run "${source[@]}" ! "${video_queue[@]}" ! htj2kenc name=encoder bitrate="$1" "${@:2}" ! "$labelled" ! \
    mpegtsmux ! tcpserversink host="${HOST:-127.0.0.1}" port="${PORT:-5000}" sync=false \
    unit-format=time units-max=2000000000 2> >(sed -u -E "/not.negotiated|could not link/a $hint" >&2)
