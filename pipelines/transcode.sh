#!/usr/bin/env bash
# Encodes a video to one file that plays: upright, with its colours and its audio, and without its subtitles.
#
#   transcode.sh VIDEO OUTPUT.mj2 [PROPERTY=VALUE...]     properties of htj2kenc; qfactor=85 unless one sets the quality
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage

exec "$htj2k" encode "$1" --output "$2" --upright --drop captions,other-video "$(quality 85 "${@:3}")" "${@:3}"
