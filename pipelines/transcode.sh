#!/usr/bin/env bash
# Encodes a video to one file that plays: upright, in 8-bit sRGB, with 16-bit stereo audio if it has any.
#
#   transcode.sh VIDEO OUTPUT.mj2 [PROPERTY=VALUE...]     properties of htj2kenc; without any, qfactor=85
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage
[ ! "$1" -ef "$2" ] || fail "the output would overwrite the input"
probe "$1"
output=$2
shift 2

audio=()
if $has_audio; then audio=(input. ! audio/x-raw ! "${audio_queue[@]}" ! "${to_muxed_audio[@]}" ! muxer.audio_0); fi
exec "$htj2k" run mj2mux name=muxer ! filesink "$(location "$output")" \
    "${decode[@]}" ! "${to_srgb[@]}" ! "${upright[@]}" ! "${video_queue[@]}" ! \
    htj2kenc name=encoder "${@:-qfactor=85}" ! "${video_queue[@]}" ! muxer.video_0 \
    "${audio[@]}"
