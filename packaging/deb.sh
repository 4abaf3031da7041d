#!/usr/bin/env bash
# Installs what is missing, builds a Debian package of the plugin and the command, and prints its path.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/../pipelines/setup.bash"

require_rust
install_packages "${build_packages[@]}" dpkg-dev
cd "$root"
PATH=$PATH:$target/tools/bin
# Unoptimised, since it takes far longer to build than to run.
command -v cargo-deb >/dev/null || cargo install --locked --debug --root "$target/tools" cargo-deb@3.8.0
cargo build --release --locked
# The plugin folder's name depends on the architecture, so Cargo.toml cannot state it.
install -D -t "$target/release/deb$(pkg-config --variable=pluginsdir gstreamer-1.0)" "$target/release/libgsthtj2k.so"
exec cargo deb --no-build
