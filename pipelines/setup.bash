# Sourced by the scripts that build the project: checks Rust, and installs the Debian or Ubuntu packages that are missing.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}

build_packages=(gcc libc6-dev pkg-config libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev)
run_packages=(ffmpeg gstreamer1.0-{tools,plugins-base,plugins-base-apps,plugins-good,plugins-bad,libav})

require_rust() {
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    found=$(cd "$root" && rustc --version 2>/dev/null | cut -d ' ' -f 2) || true
    if ! printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet; then
        echo "This needs Rust $needed or later, and finds ${found:-none}." >&2
        echo "With rustup, run: rustup update stable && rustup default stable" >&2
        echo "Without it, install it from https://rustup.rs and open a new shell: a distribution's Rust is often too old." >&2
        exit 1
    fi
}

# install_packages NAME...
install_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if ! command -v apt-get >/dev/null; then
        echo "Not Debian or Ubuntu, so install your system's forms of these if something is missing: $*" >&2
        return
    fi
    for package; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    [ "$EUID" -eq 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}
