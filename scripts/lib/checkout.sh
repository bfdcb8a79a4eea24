# shellcheck shell=bash
# For scripts that build as root in a checkout that may be someone else's.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Otherwise the owner's next plain `make` would fail on root's files.
return_build_to_owner() {
    if ((EUID == 0)) && [[ -d $checkout/build ]]; then
        chown -hR --reference="$checkout" "$checkout/build"
    fi
}

require_root() {
    ((EUID == 0)) && return
    echo "$0: recording needs root. Run: sudo $0" >&2
    exit 1
}
