#!/usr/bin/env bash
# Archives a video without loss, and makes a small proxy. Status 0 means that the master was read back and is exact.
#
#   archive.sh VIDEO FOLDER [OPTION...]     options of htj2k encode for both files, such as --drop captions
#
#   master.mj2            every frame, every audio track and their labels
#   master.mj2.framemd5   its checksums, for htj2k verify
#   proxy.mj2             360 lines, upright, with 16-bit audio
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage

"$htj2k" encode "$1" --output "$2/master.mj2" "${@:3}"
"$htj2k" encode "$1" --output "$2/proxy.mj2" --upright --size x360 --pixel-format yuv420p --audio-bits 16 qfactor=70 "${@:3}"
