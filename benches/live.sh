#!/usr/bin/env bash
# What a live UHD stream at 60 fps costs on a GPU: CPU time, GPU memory, and the wait for the first frame.
# Usage: live.sh [PICTURE.yuv], where the picture is 3840x2160 I422_10LE. The plugin must be on GST_PLUGIN_PATH.
set -euo pipefail
seconds=2

raw=video/x-raw,format=I422_10LE,width=3840,height=2160
source=(videotestsrc num-buffers=1 pattern=zone-plate kx2=20 ky2=20 ! "$raw")
# The last converter writes the frame into the pool that the encoder proposes.
[ $# = 0 ] || source=(filesrc "location=$1" ! rawvideoparse format=i422-10le width=3840 height=2160
    ! videoconvert ! 'video/x-raw,format=I422_10BE' ! videoconvert ! "$raw")

cpu_ns() { cat /proc/"$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }
gpu_mib() { nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits --id=0; }

# measure LABEL ELEMENTS...
measure() {
    gst-launch-1.0 -q "${source[@]}" ! "${@:2}" ! fakesink &
    local pid=$! before
    sleep 2.5
    before=$(cpu_ns $pid)
    sleep $seconds
    awk -v label="$1" -v ns=$(($(cpu_ns $pid) - before)) -v seconds=$seconds -v mib="$(gpu_mib)" \
        'BEGIN { printf "%-24s %5.1f%% of a core, %5d MiB used on the GPU\n", label, ns / seconds / 1e7, mib }'
    kill $pid
    wait $pid || true
}

repeat=(imagefreeze is-live=true ! 'video/x-raw(ANY),framerate=60/1')
upload=(cudaupload ! 'video/x-raw(memory:CUDAMemory)')
one_frame() { gst-launch-1.0 -q "${source[@]}" ! htj2kenc backend=cuda qfactor=95 ! fakesink; }
TIMEFORMAT='a process that encodes one frame: %R s'
# The first may have to wait for the driver to compile the kernels.
time one_frame
time one_frame

measure 'no encoder' "${upload[@]}" ! "${repeat[@]}"
for mode in qfactor=95 qfactor=0 bitrate=995000; do
    encoder=(htj2kenc backend=cuda "$mode")
    measure "device, $mode" "${upload[@]}" ! "${repeat[@]}" ! "${encoder[@]}"
    measure "pinned, $mode" "${repeat[@]}" ! "${encoder[@]}"
    measure "pageable, $mode" identity drop-allocation=true ! "${repeat[@]}" ! "${encoder[@]}"
done
