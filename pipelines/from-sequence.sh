#!/usr/bin/env bash
# Wraps the frames that to-sequence.sh has written into one file, with no new encode.
#
#   from-sequence.sh FOLDER OUTPUT.mxf [FRAME_RATE]     as 25/1 or 30000/1001; by default that of FOLDER/source.caps
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[[ $# -eq 2 || $# -eq 3 ]] || usage

exec "$htj2k" encode "$1" --output "$2" --copy ${3:+--rate "$3"}
