#!/usr/bin/env bash
# Installs what the tests need, and runs all that need no GPU. Arguments go to `cargo test`.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/../pipelines/setup.bash"

require_rust
# g++ compiles the kernels for the host. Python runs an example, and parses the Prometheus endpoint.
install_packages "${build_packages[@]}" "${run_packages[@]}" g++ libopenjp2-7 parallel \
    python3-gi gir1.2-gst-plugins-base-1.0 python3-prometheus-client gstreamer1.0-plugins-bad-apps ges1.0-tools
cd "$root"
exec cargo test --locked --no-fail-fast "$@"
