# shellcheck shell=bash
# What the scripts share: installing missing packages, and building.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
script=$(realpath -- "$0")
cores=$(nproc)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# usage STATUS: prints the comment that opens the script, and exits.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$script"
    exit "$1"
}

# Prints the first Python on the path that has numpy, which is the one that configure picks.
python_with_numpy() {
    local python
    while read -r python; do
        "$python" -c 'import numpy' 2>/dev/null && echo "$python" && return
    done < <(type -ap python3)
    return 1
}

# Whether the machine has what a Debian package provides, however it was installed.
provides() {
    case $1 in
    libc6-dev) gcc -E -include stdio.h - </dev/null ;;
    libuv1-dev) pkg-config --exists libuv ;;
    libmicrohttpd-dev) pkg-config --exists libmicrohttpd ;;
    libgnutls28-dev) pkg-config --exists gnutls ;;
    libnghttp2-dev) pkg-config --exists libnghttp2 ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libjpeg-dev) pkg-config --exists libjpeg ;;
    libpng-dev) pkg-config --exists libpng ;;
    libwebp-dev) pkg-config --exists libwebp libwebpmux ;;
    libjansson-dev) pkg-config --exists jansson ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libprotobuf-c-dev) pkg-config --exists libprotobuf-c ;;
    libsystemd-dev) pkg-config --exists libsystemd ;;
    build-essential) dpkg -s build-essential ;;
    chromium-driver) command -v chromedriver ;;
    fonts-dejavu-core) fc-list | grep . ;;
    debhelper) command -v dh ;;
    iproute2) command -v ip ;;
    qemu-user) command -v qemu-x86_64 ;;
    libsimde-dev) gcc -E -include simde/simde-arch.h - </dev/null ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) aarch64-linux-gnu-gcc -E -include stdio.h - </dev/null ;;
    libclang-rt-dev) test -e "$(clang --print-runtime-dir)/libclang_rt.fuzzer-$(uname -m).a" ;;
    libb64-0d) /sbin/ldconfig -p | grep -F libb64.so.0d ;;
    libtool) command -v libtoolize ;;
    check) pkg-config --exists check ;;
    protobuf-c-compiler) command -v protoc-c || command -v protoc-gen-c ;;
    python3-numpy) python_with_numpy ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

install_missing() {
    local package missing=() as_root=()
    for package in "$@"; do
        provides "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    provides apt-get || die "install what Debian calls ${missing[*]}, and run this again"
    if ((EUID != 0)); then
        provides sudo || die "as root, run: apt-get update && apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing missing packages${as_root[*]:+ with sudo}: ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    # One stale source fails the update, though the others may have all that we need.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}"
}

# Installs what a build needs, and the packages named.
install_build_packages() {
    local autotools=(autoconf automake libtool)
    # A release tarball comes with its configure script.
    [[ -x $root/configure && ! -e $root/.git ]] && autotools=()
    install_missing gcc libc6-dev make pkg-config "${autotools[@]}" libuv1-dev libmicrohttpd-dev \
        libgnutls28-dev libjansson-dev libopenblas-dev libprotobuf-c-dev libsystemd-dev \
        libnghttp2-dev zlib1g-dev libjpeg-dev libpng-dev libwebp-dev protobuf-c-compiler "$@"
}

# configure_in FOLDER [OPTION...]: a folder that is configured keeps its options if none is given.
configure_in() {
    local folder=$1
    shift
    [[ -f $folder/Makefile && -f $root/build-aux/ltmain.sh && $# -eq 0 ]] && return
    say "Configuring in $folder"
    if [[ ! -x $root/configure || ! -f $root/Makefile.in || ! -f $root/build-aux/ltmain.sh ]]; then
        (cd "$root" && autoreconf --install 2>&1 | sed '/: installing /d; /^libtoolize: /d' >&2) || die "autoreconf failed"
    fi
    mkdir -p "$folder"
    # Make does not notice a change of flags.
    [[ ! -f $folder/Makefile ]] || make -s -C "$folder" clean >/dev/null
    # By a relative path, since Autoconf refuses a source folder with a space in its name.
    (cd "$folder" && "$(realpath --relative-to=. "$root")/configure" --quiet "$@" >&2) ||
        die "configure failed; see $folder/config.log"
}

# make_in FOLDER [ARGUMENT...]
make_in() {
    make -s --no-print-directory -j"$cores" -C "$@"
}

# find_or_build_inferd [PACKAGE...]: installs the packages, and exports INFERD as an absolute path.
# If that is unset, it builds the daemon and inferctl.
find_or_build_inferd() {
    install_missing "$@"
    if [[ -z ${INFERD-} ]]; then
        local build=${BUILD:-$root/build}
        install_build_packages "$@"
        configure_in "$build"
        make_in "$build" inferd inferctl
        INFERD=$build/inferd
    fi
    [[ -x $INFERD ]] || die "INFERD names $INFERD, which is no program"
    INFERD=$(realpath "$INFERD")
    export INFERD
}

# Prints the two numbers of a log's last "N passed, N failed" line, or "0 0".
count_results() {
    awk '/^[0-9]+ passed, [0-9]+ failed/ { passed = $1; failed = $3 }
        END { print passed + 0, failed + 0 }' "$1"
}
