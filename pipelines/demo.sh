#!/usr/bin/env bash
# Installs what is missing, builds, and encodes a video or a test pattern to one file that plays.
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

if [ -z "${HTJ2K:-}" ]; then
    require_rust
    install_packages "${build_packages[@]}" "${run_packages[@]}" gstreamer1.0-x
    (cd "$root" && cargo build --release --locked)
    export HTJ2K=$target/release/htj2k
fi

if [ $# -eq 1 ]; then
    "$here/transcode.sh" "$1" "$output"
else
    "$HTJ2K" run mj2mux name=muxer ! filesink "$(location "$output")" \
        videotestsrc num-buffers=150 horizontal-speed=4 ! video/x-raw,format=RGBx,width=1280,height=720,framerate=30/1 ! \
        "${video_queue[@]}" ! htj2kenc name=encoder qfactor=85 ! "${video_queue[@]}" ! muxer.video_0 \
        audiotestsrc wave=ticks num-buffers=150 samplesperbuffer=1600 ! audio/x-raw,rate=48000 ! queue ! muxer.audio_0
fi
printf '\nWrote %q (%s).\n' "$output" "$(wc -c <"$output" | numfmt --to=si --suffix=B)"

# Older JPEG 2000 decoders return a wrong picture and no error, so each must show that it gets a lossless frame back.
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
"$HTJ2K" run videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=320,height=240 ! tee name=frame ! queue ! \
    filesink "$(location "$work/sent")" frame. ! queue ! htj2kenc ! mj2mux ! filesink "$(location "$work/frame.mj2")" >/dev/null
returns_the_frame() { "$@" 2>/dev/null | cmp --silent - "$work/sent"; }

players=()
if returns_the_frame gst-launch-1.0 --quiet filesrc "$(location "$work/frame.mj2")" ! decodebin ! videoconvert ! \
    video/x-raw,format=RGB ! fdsink; then players+=(gst-play-1.0); fi
if returns_the_frame ffmpeg -nostdin -i "$work/frame.mj2" -f rawvideo -pix_fmt rgb24 -; then players+=(ffplay); fi

if [ ${#players[@]} -eq 0 ]; then
    echo "No decoder here returns an HT frame exactly. Watch it where GStreamer has OpenJPEG 2.5 or later"
    echo "(Debian 12, Ubuntu 24.04), or with ffplay from a current ffmpeg."
else
    echo "Watch it with a decoder that has just returned a lossless HT frame exactly:"
    for player in "${players[@]}"; do printf '    %s %q\n' "$player" "$(realpath -- "$output")"; done
fi
