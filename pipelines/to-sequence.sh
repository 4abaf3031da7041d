#!/usr/bin/env bash
# Encodes a video to a file for each frame, upright and in the video's own sampling and depth.
#
#   to-sequence.sh VIDEO FOLDER [PROPERTY=VALUE...]     properties of htj2kenc; without any, it is lossless
#
# A codestream says nothing of the frame rate or the colours, so FOLDER/source.caps keeps those.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage
probe "$1"
folder=$2
shift 2
new_folder "$folder"

echo "$caps" >"$folder/source.caps"
exec "$htj2k" run "${decode[@]}" ! "${upright[@]}" ! videoconvert ! htj2kenc name=encoder "$@" ! \
    multifilesink "$(numbered "$folder" %06d.j2c)"
