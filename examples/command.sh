# For the examples that use the command: the one that SOFTWARP names, or else this checkout's. And a folder to work in.
manifest=$(dirname "${BASH_SOURCE[0]}")/../Cargo.toml
softwarp() {
    if [[ ${SOFTWARP:-} ]]; then "$SOFTWARP" "$@"; else cargo run --quiet --release --manifest-path "$manifest" -- "$@"; fi
}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
