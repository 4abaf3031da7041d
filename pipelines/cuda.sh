#!/usr/bin/env bash
# Encodes frames that stay in the GPU's memory. Only codestreams cross the link. Needs GStreamer 1.22 with nvcodec.
#
#   cuda.sh SOURCE OUTPUT.mj2 [PROPERTY=VALUE...]     properties of htj2kenc; qfactor=90 unless one sets the quality
#
# SOURCE is a pipeline that gives CUDAMemory, such as
#   'filesrc location=clip.mp4 ! qtdemux ! h265parse ! nvh265dec'
#   'videotestsrc num-buffers=300 ! video/x-raw,format=P010_10LE,width=3840,height=2160 ! cudaupload'
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage
declare -a source
words source "$1"
output=$2
shift 2

# The caps and backend=cuda make any detour through the host an error.
exec "$htj2k" run "${source[@]}" ! 'video/x-raw(memory:CUDAMemory)' ! \
    htj2kenc name=encoder backend=cuda "$(quality 90 "$@")" "$@" ! queue ! \
    htj2kmovmux ! filesink "$(location "$output")"
