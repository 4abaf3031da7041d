#!/usr/bin/env bash
# What a live UHD stream at 60 fps costs on a GPU: CPU time, GPU memory, and the wait for the first frame.
# Usage: live.sh [PICTURE.yuv], where the picture is 3840x2160 I422_10LE. The plugin must be on GST_PLUGIN_PATH.
set -euo pipefail
seconds=3
log=$(mktemp)
trap 'rm -f "$log"' EXIT

raw=video/x-raw,format=I422_10LE,width=3840,height=2160
source=(videotestsrc num-buffers=1 pattern=zone-plate kx2=20 ky2=20 ! "$raw")
# The converter moves the frame into the pool that the encoder proposes.
[ $# = 0 ] || source=(filesrc "location=$1" ! rawvideoparse format=i422-10le width=3840 height=2160 ! videoconvert ! "$raw")

cpu_ns() { cat /proc/"$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }
gpu_mib() { nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits --id=0; }
field() { grep htj2k-frame "$log" | sed -n "$1" | grep -oP " $2=\(\w+\)\K[0-9]+"; }

# measure LABEL ELEMENTS...
measure() {
    gst-launch-1.0 -m "${source[@]}" ! "${@:2}" ! fakesink >"$log" &
    local pid=$! before
    sleep 2
    before=$(cpu_ns $pid)
    sleep $seconds
    awk -v label="$1" -v ns=$(($(cpu_ns $pid) - before)) -v seconds=$seconds -v mib="$(gpu_mib)" \
        'BEGIN { printf "%-18s %5.1f%% of a core, %5d MiB used on the GPU", label, ns / seconds / 1e7, mib }'
    kill -INT $pid
    wait $pid
    if grep -q htj2k-frame "$log"; then
        printf ', first frame after %d ms, last took %d us' $(($(field 1p total-us) / 1000)) "$(field "\$p" total-us)"
    fi
    echo
}

repeat=(imagefreeze is-live=true ! 'video/x-raw(ANY),framerate=60/1')
upload=(cudaupload ! 'video/x-raw(memory:CUDAMemory)')
measure 'no encoder' "${upload[@]}" ! "${repeat[@]}"
for qfactor in 95 0; do
    measure "device, qfactor=$qfactor" "${upload[@]}" ! "${repeat[@]}" ! htj2kenc backend=cuda qfactor=$qfactor
    measure "pinned, qfactor=$qfactor" "${repeat[@]}" ! htj2kenc backend=cuda qfactor=$qfactor
done
