# Sourced by rtp-send.sh and rtp-receive.sh: reads the session from the file $SDP, by default rtp.sdp.
# GStreamer's own sdpdemux would not let the receiver size its socket buffer.
# shellcheck shell=bash disable=SC2034

sdp=${SDP:-$(dirname "${BASH_SOURCE[0]}")/rtp.sdp}

# sdp_value PATTERN: what the pattern's group matches in the first line that fits.
sdp_value() {
    tr -d '\r' <"$sdp" | sed -nE "s#^$1.*#\1#p" | grep -m 1 . || {
        echo "$sdp has no line like $1" >&2
        return 1
    }
}

address=$(sdp_value 'c=IN IP[46] ([^/ ]+)')
video_port=$(sdp_value 'm=video ([0-9]+)')
audio_port=$(sdp_value 'm=audio ([0-9]+)')
video_type=$(sdp_value 'a=rtpmap:([0-9]+) jpeg2000-scl/90000')
audio_type=$(sdp_value 'a=rtpmap:([0-9]+) L24/')
sample_rate=$(sdp_value 'a=rtpmap:[0-9]+ L24/([0-9]+)')
channels=$(sdp_value 'a=rtpmap:[0-9]+ L24/[0-9]+/([0-9]+)')
frame_rate=$(sdp_value 'a=framerate:([0-9.]+)')
