#!/usr/bin/env bash
# Builds the peer benchmarks into FOLDER, which can then be copied to another x86-64 Linux machine.
# The peers are their makers' released packages: nvJPEG2000 from PyPI, and OpenJPH from conda-forge.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: build.sh FOLDER}"
out=$(cd "$1" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/htj2k-peers

[ -d "$cache/env" ] || micromamba create --yes --quiet --prefix "$cache/env" --channel conda-forge \
    openjph=0.31 openjpeg ffmpeg cuda-cudart-dev=12.9 cuda-cudart-static=12.9 cuda-crt-dev_linux-64=12.9 >/dev/null
[ -d "$cache/nvidia" ] || python3 -m pip install --quiet --no-deps --target "$cache" nvidia-nvjpeg2k-cu13==0.11.0.51
cp -L "$cache/nvidia/nvjpeg2k/lib/libnvjpeg2k.so.0" "$cache/env/lib/libopenjph.so.0.31" "$out/"

# compile NAME FLAG...
compile() {
    [[ $out/$1 -nt $here/$1.cpp && $out/$1 -nt $here/bench.h ]] ||
        g++ -std=c++17 -O3 -mavx2 -pthread -Wl,-rpath,\$ORIGIN -Wl,--allow-shlib-undefined "$here/$1.cpp" -o "$out/$1" "${@:2}"
}
cuda=$cache/env/targets/x86_64-linux
cudart=(-I"$cuda/include" "$cuda/lib/libcudart_static.a" -ldl -lrt)
read -ra gstreamer <<<"$(pkg-config --cflags --libs gstreamer-video-1.0)"
for kind in bench decode_bench; do
    compile "openjph_$kind" -I"$cache/env/include" "$out/libopenjph.so.0.31"
    compile "nvjpeg2k_$kind" -I"$cache/nvidia/nvjpeg2k/include" "$out/libnvjpeg2k.so.0" "${cudart[@]}"
done
compile link_limits "${cudart[@]}"
compile element_bench "${gstreamer[@]}"
compile neighbours "${gstreamer[@]}"
install "$here"/*.py "$out/"
echo "Built in $out. Current OpenJPH, OpenJPEG and ffmpeg are in $cache/env/bin." >&2
