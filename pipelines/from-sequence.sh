#!/usr/bin/env bash
# Wraps the frames that to-sequence.sh has written into one file, with no new encode.
#
#   from-sequence.sh FOLDER OUTPUT.mxf [FRAME_RATE]     as 25/1 or 30000/1001; by default that of FOLDER/source.caps
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage
[ -r "$1/000000.j2c" ] || fail "$1 has no 000000.j2c"
rate=${3:-$(sed -nE 's|.*framerate=\(fraction\)([0-9/]+).*|\1|p' "$1/source.caps")}
[[ $rate =~ ^[1-9][0-9]*/[1-9][0-9]*$ ]] || fail "'$rate' is no frame rate: name one, such as 25/1"

# The parser makes timestamps from the frame rate.
exec "$htj2k" run multifilesrc "$(numbered "$1" %06d.j2c)" caps="image/x-jphc,framerate=$rate" ! htj2kparse ! \
    mxfmux ! filesink "$(location "$2")"
