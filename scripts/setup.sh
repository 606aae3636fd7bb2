# shellcheck shell=bash disable=SC2034
# What ./dev needs, and how it gets what is missing. Sourced from the project's root.

BUILD_PACKAGES=(build-essential cmake ninja-build pkg-config libarchive-dev libcsv-dev libcurl4-openssl-dev
    libjansson-dev liblua5.4-dev libpcre2-dev libseccomp-dev libsqlite3-dev libssl-dev libtomlplusplus-dev
    libexpat1-dev libuv1-dev libyaml-dev tzdata zlib1g-dev)
TEST_PACKAGES=(busybox-static ca-certificates curl git iproute2 libcmocka-dev openssl poppler-utils procps
    python3 python3-pytest qpdf uidmap util-linux wget zstd)
LINT_PACKAGES=(clang-format clang-tidy lua-check shellcheck)
PACKAGING_PACKAGES=(dpkg-dev file)
PEER_PACKAGES=(docker-registry e2fsprogs fish man-db mmdebstrap qemu-system-x86 systemd zsh)
SCREEN_PACKAGES=(chromium fonts-dejavu-core libxtst6 python3-tk xvfb)
BENCH_PACKAGES=(bubblewrap busybox-static docker-registry iproute2 pigz time)

VENV=build/venv
WEB_TOOLS=build/web

as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

need_packages() {
    local package installed missing=()
    # Elsewhere than on Debian and Ubuntu, CMake names what is missing.
    command -v dpkg-query >/dev/null || return 0
    # shellcheck disable=SC2016
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    for package in "$@"; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    echo "dev: installing ${missing[*]}" >&2
    as_root apt-get update -qq >&2 || echo "dev: some package lists did not update" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# Debian 12 has no libllhttp-dev, but has the same C sources in node-llhttp.
need_llhttp() {
    command -v dpkg-query >/dev/null || return 0
    [[ -f /usr/include/llhttp.h || -f /usr/share/llhttp/llhttp.c ]] && return 0
    as_root apt-get update -qq >&2 || echo "dev: some package lists did not update" >&2
    if [[ -n $(apt-cache search --names-only '^libllhttp-dev$') ]]; then
        need_packages libllhttp-dev
    else
        need_packages node-llhttp
    fi
}

# Docker's own packages conflict with Debian's, so an installed Docker or runc is left as it is.
need_docker() {
    PATH=$PATH:/usr/sbin command -v dockerd >/dev/null || need_packages docker.io
    PATH=$PATH:/usr/sbin command -v runc >/dev/null || need_packages runc
}

# Node's own packages conflict with Debian's in the same way.
need_node() {
    command -v npm >/dev/null || need_packages nodejs npm
}

# What the apps `browser` and `desktop` need to run on the image `host`, which sees only /usr.
need_screen_apps() {
    local pinned
    need_packages "${SCREEN_PACKAGES[@]}"
    (cd apps/browser && PATH=/usr/local/bin:/usr/bin sh check.sh >/dev/null) && return 0
    pinned=$(node -p 'require("./apps/browser/package.json").dependencies["@playwright/mcp"]')
    as_root npm install --global --prefix /usr/local --silent --ignore-scripts "@playwright/mcp@$pinned" >&2
}

# The explorer's formatter, linter and type checker. Building the program needs none of them.
need_web_tools() {
    cmp -s web/package-lock.json "$WEB_TOOLS/installed.json" && return 0
    need_node
    mkdir -p "$WEB_TOOLS"
    cp web/package.json web/package-lock.json "$WEB_TOOLS"
    npm ci --prefix "$WEB_TOOLS" --silent --ignore-scripts --no-audit --no-fund --no-update-notifier >&2
    cp web/package-lock.json "$WEB_TOOLS/installed.json"
}

# The system's Python, because tests also run as a user who cannot read this one's home.
need_python() {
    cmp -s scripts/requirements.txt "$VENV/requirements.txt" && return 0
    need_packages python3-venv ca-certificates
    [[ -x $VENV/bin/pip ]] || /usr/bin/python3 -m venv "$VENV"
    "$VENV/bin/python" -m pip install --quiet --requirement scripts/requirements.txt >&2
    cp scripts/requirements.txt "$VENV/requirements.txt"
}
