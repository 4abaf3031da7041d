#!/usr/bin/env bash
# Encodes several sources in one process, where they share one GPU, to FOLDER/channel-1.mxf and so on.
#
#   channels.sh FOLDER SOURCE...     each a pipeline that gives raw video at a steady rate
#
#   PROPERTIES   of each htj2kenc; qfactor=90 unless one sets the quality. Add cuda-device-id=N to choose the GPU.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -ge 2 ] || usage
folder=$1
shift
new_folder "$folder"

declare -a properties source pipeline
words properties "${PROPERTIES:-}"
properties+=("$(quality 90 "${properties[@]}")")
for ((channel = 1; channel <= $#; channel++)); do
    words source "${!channel}"
    pipeline+=("${source[@]}" ! "${video_queue[@]}" ! htj2kenc name="channel-$channel" "${properties[@]}" !
        "${video_queue[@]}" ! htj2kmxfmux ! filesink "$(location "$folder/channel-$channel.mxf")")
done
exec "$htj2k" run "${pipeline[@]}"
