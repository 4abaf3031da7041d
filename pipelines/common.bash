# Sourced by the scripts that encode. They run the command $HTJ2K, or else htj2k from the PATH or this checkout.
# shellcheck shell=bash disable=SC2034

PATH=$PATH:$(dirname "${BASH_SOURCE[0]}")/../target/release
htj2k=${HTJ2K:-htj2k}

# Unbounded in time, since a muxer holds one stream back until the other has caught up.
audio_queue=(queue max-size-buffers=0 max-size-time=0 max-size-bytes=100000000)
# The default limit of 10 MB is less than one UHD frame.
video_queue=(queue max-size-buffers=4 max-size-time=0 max-size-bytes=0)
# Silence fills a late start and any gap, so that the audio keeps its length and its sync.
to_muxed_audio=(audioconvert ! audiorate tolerance=10000000)

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Prints the script's opening comment, and fails.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
    exit 2
}

# location PATH: that property for a launch line, in which the path stays text.
location() {
    local path=${1//\\/\\\\}
    printf 'location="%s"' "${path//\"/\\\"}"
}

# numbered FOLDER PATTERN: the same for elements that put a number into the pattern.
numbered() {
    location "${1//%/%%}/$2"
}

# words NAME TEXT: splits a part of a launch line into the array NAME.
words() {
    read -ra "${1?}" <<<"${2//$'\n'/ }"
}

# new_folder PATH: files of an earlier run would be overwritten, or taken for this run's.
new_folder() {
    mkdir -p -- "$1"
    [ -z "$(ls -A -- "$1")" ] || fail "$1 is not empty"
}

# probe FILE: sets what the pipelines need to know of a file.
#   decode      the start of a pipeline, which gives its video. `input.` has its audio.
#   upright     what turns its video as its tag says
#   caps        those of its decoded video
#   to_srgb     what converts its video to sRGB, which players show rightly with no label
#   has_audio   true or false
probe() {
    local facts direction=
    [ -r "$1" ] || fail "cannot read $1"
    facts=$(LC_ALL=C gst-discoverer-1.0 --verbose --timeout 60 "$(realpath -- "$1")") || true
    grep -qE '^ +video #[0-9]+: ' <<<"$facts" || fail "$1 has no video that GStreamer knows"
    # A muxer would wait for that stream for ever.
    ! grep -oE 'decoder-(video|audio)/[^,)]*' <<<"$facts" >&2 || fail "GStreamer lacks that decoder for $1"
    has_audio=false
    if grep -qE '^ +audio #[0-9]+: ' <<<"$facts"; then has_audio=true; fi

    # video-direction=auto would first announce the unturned size, and a muxer takes no second one.
    case $(sed -n 's/^ *image orientation: //p' <<<"$facts" | tail -n 1) in
        rotate-90) direction=90r ;;
        rotate-180) direction=180 ;;
        rotate-270) direction=90l ;;
        flip-rotate-0) direction=horiz ;;
        flip-rotate-90) direction=ur-ll ;;
        flip-rotate-180) direction=vert ;;
        flip-rotate-270) direction=ul-lr ;;
    esac
    upright=(identity)
    if [ -n "$direction" ]; then upright=(videoconvert ! videoflip video-direction="$direction"); fi
    decode=(filesrc "$(location "$1")" ! decodebin name=input ! video/x-raw ! "${video_queue[@]}")

    # Some decoders call so early an end an error.
    caps=$(gst-launch-1.0 --verbose "${decode[@]}" ! fakesink num-buffers=1 2>&1 || true)
    # From any pad that has them, since gst-launch-1.0 now and then leaves one pad's out.
    caps=$(grep -o 'video/x-raw, .*width=(int)[0-9].*' <<<"$caps" | tail -n 1) || fail "$1 has no frame that decodes"
    to_srgb=(videoconvert n-threads=0 ! 'video/x-raw,format=RGBx')
    # Wide primaries take a second videoconvert: one that also changes the matrix gets them wrong, and unknown
    # primaries come out grey. The formats differ, or the first would only relabel them.
    if grep -qE 'colorimetry=\(string\)(bt2020|bt2100|([0-9]+:){3}(7|8|10|11)\b)' <<<"$caps"; then
        to_srgb=(videoconvert n-threads=0 ! 'video/x-raw,format=xRGB' !
            videoconvert n-threads=0 primaries-mode=fast ! 'video/x-raw,format=RGBx,colorimetry=sRGB')
    fi
}
