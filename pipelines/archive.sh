#!/usr/bin/env bash
# Archives a video without loss, and makes a small proxy from the same decode.
#
#   archive.sh VIDEO FOLDER
#
#   master.mj2    every frame at its own time, upright, in the video's own sampling and depth
#   source.caps   the master's colorimetry, for which its container has no place
#   audio.mka     the first audio stream as floats, which are exact up to 24 bits, with all its channels
#   proxy.mj2     360 lines of sRGB with stereo audio, for any player of HTJ2K
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -eq 2 ] || usage
probe "$1"
new_folder "$2"

echo "$caps" >"$2/source.caps"
audio=()
if $has_audio; then
    audio=(input. ! audio/x-raw ! audioconvert ! 'audio/x-raw,format=F32LE' ! tee name=audio
        audio. ! "${audio_queue[@]}" ! matroskamux ! filesink "$(location "$2/audio.mka")"
        audio. ! "${audio_queue[@]}" ! "${to_muxed_audio[@]}" ! proxy_muxer.audio_0)
fi
exec "$htj2k" run "${decode[@]}" ! "${upright[@]}" ! tee name=video \
    video. ! "${video_queue[@]}" ! videoconvert ! htj2kenc name=master ! "${video_queue[@]}" ! \
    mj2mux ! filesink async=false "$(location "$2/master.mj2")" \
    video. ! "${video_queue[@]}" ! "${to_srgb[@]}" ! videoscale method=lanczos ! \
    video/x-raw,height=360,pixel-aspect-ratio=1/1 ! htj2kenc name=proxy qfactor=70 ! "${video_queue[@]}" ! \
    mj2mux name=proxy_muxer ! filesink async=false "$(location "$2/proxy.mj2")" \
    "${audio[@]}"
