# Sourced by the scripts that encode. They run the command $HTJ2K, or else htj2k from the PATH or this checkout.
# shellcheck shell=bash disable=SC2034

PATH=$PATH:$(dirname "${BASH_SOURCE[0]}")/../target/release
htj2k=${HTJ2K:-htj2k}

# The default limit of 10 MB is less than one UHD frame.
video_queue=(queue max-size-buffers=4 max-size-time=0 max-size-bytes=0)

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

# words NAME TEXT: splits a part of a launch line into the array NAME.
words() {
    read -ra "${1?}" <<<"${2//$'\n'/ }"
}

# new_folder PATH: files of an earlier run would be overwritten, or taken for this run's.
new_folder() {
    mkdir -p -- "$1"
    [ -z "$(ls -A -- "$1")" ] || fail "$1 is not empty"
}

# quality QFACTOR PROPERTY...: that qfactor as a property, or else the first property that sets the quality.
quality() {
    printf '%s\n' "${@:2}" "qfactor=$1" | grep -m 1 -E '^(qfactor|bitrate|target-psnr)='
}
