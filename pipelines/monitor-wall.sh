#!/usr/bin/env bash
# Shows many HTJ2K streams on one screen. Each is decoded at a reduced size, which costs a fraction of a full decode.
#
#   monitor-wall.sh URI...     such as file:///clips/a.mxf, or tcp://127.0.0.1:5000 from live-stream.sh
#
#   REDUCE   the finest levels to leave out; by default 2, which is a quarter of the width and of the height
#   SINK     a pipeline that takes the wall's raw video; by default it is shown
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/common.bash"
[ $# -gt 0 ] || usage
declare -a sink
words sink "${SINK:-autovideosink}"

columns=1 index=0 places=() channels=()
while ((columns * columns < $#)); do columns=$((columns + 1)); done
width=$((1920 / columns)) height=$((1080 / columns))
for uri; do
    pad=sink_$index
    column=$((index % columns)) row=$((index / columns))
    places+=("$pad::xpos=$((column * width))" "$pad::ypos=$((row * height))"
        "$pad::width=$width" "$pad::height=$height" "$pad::sizing-policy=keep-aspect-ratio")
    uri=${uri//\\/\\\\}
    channels+=(urisourcebin "uri=\"${uri//\"/\\\"}\"" ! parsebin ! htj2kdec "name=channel-$((index + 1))" reduce="${REDUCE:-2}" !
        queue ! videoconvert ! "wall.$pad")
    index=$((index + 1))
done
exec "$htj2k" run compositor name=wall background=black "${places[@]}" ! videoconvert ! "${sink[@]}" "${channels[@]}"
