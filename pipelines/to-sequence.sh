#!/usr/bin/env bash
# Encodes a video's pictures to a file for each frame, upright and in their own sampling and depth.
#
#   to-sequence.sh VIDEO FOLDER [PROPERTY=VALUE...]     properties of htj2kenc; without any, it is lossless
#
# A codestream says nothing of the frame rate or the colours, so FOLDER/source.caps keeps those.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage

exec "$htj2k" encode "$1" --output "$2/" --upright --drop audio,captions,other-video,frame-times "${@:3}"
