#!/usr/bin/env bash
# Installs what is missing, builds the plugin and the peers' benchmarks, and runs one of the scripts here.
# Needs x86-64 with AVX2, Rust and micromamba. Add --help after the script's name for its options.
#
#   run.sh compare cuda|cpu --photos PHOTO...    rates beside nvJPEG2000 or OpenJPH
#   run.sh channels COUNT... --photo PHOTO       late frames with many live channels
set -euo pipefail
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR
. "$here/../../pipelines/common.bash"
# shellcheck source-path=SCRIPTDIR
. "$here/../../pipelines/setup.bash"
[[ ${1:-} == compare || ${1:-} == channels ]] || usage

require_rust
command -v micromamba >/dev/null || fail "this needs micromamba, to fetch OpenJPH and CUDA's headers from conda-forge"
install_packages "${build_packages[@]}" "${run_packages[@]}" g++ python3-pip python3-numpy python3-pil
(cd "$root" && cargo build --release --locked)
"$here/build.sh" "$target/peer-benches"
export GST_PLUGIN_PATH=$target/release PATH=$target/release:$PATH
exec /usr/bin/python3 "$target/peer-benches/$1.py" "${@:2}"
