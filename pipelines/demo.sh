#!/usr/bin/env bash
# Installs what is missing, builds, and encodes a video or a test pattern to one file.
# It checks the file with our decoder, and plays it where there is a screen.
#
#   demo.sh [VIDEO]
#
#   OUTPUT   the file to write; by default htj2k-demo.mj2
#   HTJ2K    a built htj2k command; with it, nothing is installed or built
set -euo pipefail
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
. "$here/common.bash"
# shellcheck source-path=SCRIPTDIR
. "$here/setup.bash"
[[ $# -le 1 && ${1:-} != --help ]] || usage
[ $# -eq 0 ] || [ -r "$1" ] || fail "cannot read $1"
output=${OUTPUT:-htj2k-demo.mj2}
# Only the demo's own file is replaced.
replace=()
[ -n "${OUTPUT:-}" ] || replace=(--overwrite)

if [ -z "${HTJ2K:-}" ]; then
    require_rust
    install_packages "${build_packages[@]}" "${run_packages[@]}" gstreamer1.0-x
    (cd "$root" && cargo build --release --locked)
    export HTJ2K=$target/release/htj2k
fi

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
source=${1:-$work/pattern.mkv}
[ $# -eq 1 ] || ffmpeg -nostdin -v error -f lavfi -i testsrc2=1280x720:rate=25:duration=3 \
    -f lavfi -i sine=beep_factor=4:sample_rate=48000:duration=3 -c:v utvideo -c:a pcm_s16le -colorspace bt709 "$source"

choice=(--upright --drop 'captions,other-video')
"$HTJ2K" encode "$source" --output "$output" "${replace[@]}" "${choice[@]}" qfactor=85
"$HTJ2K" verify "$output" --against "$source" "${choice[@]}"
printf '\nWrote %q (%s).\n' "$output" "$(wc -c <"$output" | numfmt --to=si --suffix=B)"

# The plugin has the decoder. FFmpeg 5.1 would show wrong pictures, and report nothing.
output=$(realpath -- "$output")
printf 'Watch it with:\n    GST_PLUGIN_PATH=%q gst-play-1.0 %q\n' "$(dirname "$(realpath -- "$HTJ2K")")" "$output"
if [[ -t 1 && -n ${DISPLAY:-}${WAYLAND_DISPLAY:-} ]]; then
    "$HTJ2K" run filesrc "$(location "$output")" ! decodebin ! video/x-raw ! queue ! videoconvert ! autovideosink
fi
