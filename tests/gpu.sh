#!/usr/bin/env bash
# Runs the tests that need a GPU, and then the kernels under compute-sanitizer, from the CUDA toolkit.
# Needs what tests/run.sh installs, and GStreamer's nvcodec plugin.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test --locked --no-fail-fast --tests -- --ignored gpu --skip conformance --test-threads=1
# Again with the PTX for Turing to Ada, which a newer GPU would not load.
HTJ2K_PTX=turing cargo test --locked --no-fail-fast --test kernels --test decode --test pinned_output -- --ignored gpu --skip conformance --test-threads=1
for tool in memcheck racecheck; do
    TEST_EFFORT=1 cargo --config "target.'cfg(unix)'.runner = 'compute-sanitizer --error-exitcode 1 --tool $tool'" \
        test --locked --test kernels --test decode -- --ignored gpu --skip tiny --skip largest --skip conformance
done
