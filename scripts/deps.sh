#!/bin/bash
# Installs what a group of make targets needs and lacks. Does nothing, quickly, when all is present.
# Usage: scripts/deps.sh GROUP    (the groups are in scripts/packages.txt and scripts/requirements/)
# The group "build" also prints, as make variables, where oneDNN and llhttp are.
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
cache=${INFERD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferd}
onednn_version=3.13.4
onednn_oldest=3.13.1
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

say() { echo "inferd: $*" >&2; }
die() { say "$*" && exit 1; }
have() { command -v "$1" >/dev/null; }

# Runs a command while no other checkout changes the same part of the cache.
locked() {
    mkdir -p "$cache"
    (flock 9 && "${@:2}" 9>&-) 9>"$cache/$1.lock" >&2
}

is_present() {
    local probe directory
    for probe in "$@"; do
        case $probe in
        /*) compgen -G "$probe" >/dev/null && return ;;
        *.h) for directory in /usr/include /usr/local/include; do [ -e "$directory/$probe" ] && return; done ;;
        python:*) have python3 && python3 -c "import ${probe#python:}" 2>/dev/null && return ;;
        *) PATH=$PATH:/usr/sbin:/sbin have "$probe" && return ;;
        esac
    done
    return 1
}

missing_packages() {
    local group package probes
    while read -r group package probes; do
        [ "$group" = "$1" ] || continue
        read -ra probes <<<"$probes"
        is_present "${probes[@]}" || echo "$package"
    done <"$scripts/packages.txt"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Of "a|b", the first that this release of the distribution has.
first_available() {
    local name
    for name in ${1//|/ }; do
        [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]] && break
    done
    echo "$name"
}

apt_install() {
    local package names=()
    as_root apt-get update -qq || say "could not refresh the package lists; trying those at hand"
    for package in "$@"; do names+=("$(first_available "$package")"); done
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "${names[@]}" >/dev/null
    # The tests want these programs, not the services that Debian enables along with them.
    for package in "${names[@]}"; do
        case $package in
        haproxy | prometheus) as_root systemctl --quiet disable --now "$package" 2>/dev/null || true ;;
        esac
    done
}

system_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$1")
    [ ${#missing[@]} -gt 0 ] || return 0
    have apt-get || die "install your distribution's equivalents of these Debian packages: ${missing[*]}"
    [ "$(id -u)" = 0 ] || have sudo || die "ask root to install these packages: ${missing[*]}"
    say "installing system packages: ${missing[*]}"
    locked apt apt_install "${missing[@]}"
}

create_venv() {
    local venv=$1 requirements=$2
    cmp -s "$requirements" "$venv/requirements.txt" && return
    say "installing into $venv: $(grep -v '^[#-]' "$requirements" | cut -d';' -f1 | xargs)"
    [ -x "$venv/bin/pip" ] || python3 -m venv --clear "$venv" || return
    "$venv/bin/pip" install --quiet --no-compile -r "$requirements" || return
    cp "$requirements" "$venv/requirements.txt"
}

python_environment() {
    local venv=$cache/venv-$1 requirements=$scripts/requirements/$1.txt
    cmp -s "$requirements" "$venv/requirements.txt" && return
    system_packages python
    locked "venv-$1" create_venv "$venv" "$requirements"
}

create_conda_prefix() {
    local prefix=$1 tool
    shift
    [ "$(cat "$prefix/specs.txt" 2>/dev/null)" = "$*" ] && return
    say "installing from conda-forge into $prefix: $*"
    rm -rf "$prefix"
    if tool=$(command -v micromamba || command -v mamba || command -v conda); then
        "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" || return
    else
        python_environment rattler || return
        "$cache/venv-rattler/bin/python" "$scripts/conda_create.py" "$prefix" "$@" || return
    fi
    echo "$*" >"$prefix/specs.txt"
}

conda_prefix() {
    [ "$(cat "$1/specs.txt" 2>/dev/null)" = "${*:2}" ] || locked "${1##*/}" create_conda_prefix "$@"
}

check_onednn() {
    local headers=$1/include/oneapi/dnnl version
    [ -e "$headers/dnnl_version.h" ] || die "ONEDNN_PREFIX: there is no $headers/dnnl_version.h"
    [ -e "$1/lib/libdnnl.so" ] || die "ONEDNN_PREFIX: there is no $1/lib/libdnnl.so"
    version=$(awk '$1 == "#define" && $2 ~ /^DNNL_VERSION_(MAJOR|MINOR|PATCH)$/ { print $3 }' \
        "$headers/dnnl_version.h" | paste -sd.)
    printf '%s\n' "$onednn_oldest" "$version" | sort -CV ||
        die "ONEDNN_PREFIX: $1 has oneDNN $version; $onednn_oldest or newer is needed"
    grep -q '^#define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_OMP' "$headers/dnnl_config.h" ||
        die "ONEDNN_PREFIX: the oneDNN in $1 was not built with OpenMP"
    ! readelf -d "$1/lib/libdnnl.so" | grep -qE 'NEEDED.*libi?omp' ||
        die "ONEDNN_PREFIX: the oneDNN in $1 uses another OpenMP runtime than GCC's libgomp"
}

build_dependencies() {
    local prefix=$cache/onednn-$onednn_version
    if [ -n "${ONEDNN_PREFIX:-}" ]; then
        prefix=$(realpath -m "$ONEDNN_PREFIX")
        check_onednn "$prefix"
    else
        conda_prefix "$prefix" "onednn=$onednn_version=omp*" "_openmp_mutex=*=*_gnu"
    fi
    echo "DNNL_PREFIX := $prefix"
    is_present llhttp.h || echo "LLHTTP_SOURCE_DIR := /usr/share/llhttp"
}

# NVIDIA's wheel needs glibc 2.38. On an older system it runs on conda-forge's glibc.
install_perf_analyzer() {
    local launcher=$1/perf_analyzer home=$cache/perf-analyzer runtime=$cache/glibc-2.39 loader=
    [ -x "$launcher" ] && return
    if [ ! -x "$home/perf_analyzer/bin/perf_analyzer" ]; then
        say "installing into $home: perf-analyzer"
        "$1/pip" install --quiet --upgrade --no-deps --target "$home" \
            --only-binary :all: --platform "manylinux_2_38_$(uname -m)" perf-analyzer==2.60.0 || return
    fi
    if ! "$home/perf_analyzer/bin/perf_analyzer" --version >/dev/null 2>&1; then
        conda_prefix "$runtime" "sysroot_linux-$(uname -m | sed s/x86_//)=2.39" libstdcxx || return
        loader=$(echo "$runtime"/*/sysroot/lib64/ld-linux*)
        loader="'$loader' --library-path '${loader%/*}:$runtime/lib:/usr/lib/$(gcc -dumpmachine)'"
    fi
    printf '#!/bin/sh\nexec %s "$@"\n' "$loader '$home/perf_analyzer/bin/perf_analyzer'" >"$launcher"
    chmod +x "$launcher"
}

# Debian's arm64 builds of the libraries, unpacked and not installed. Debian 13 is the first with oneDNN 3.
create_aarch64_root() {
    local root=$cache/sysroot-aarch64 packages
    packages=$(awk '$1 ~ /^(build|test)$/ && $3 ~ /\.h$/ && $3 !~ /^\// { sub(/\|.*/, "", $2); print $2 }' \
        "$scripts/packages.txt" | xargs echo libdnnl-dev libgomp1)
    [ "$(cat "$root/specs.txt" 2>/dev/null)" = "$packages" ] && return
    say "unpacking Debian's arm64 packages into $root: $packages"
    rm -rf "$root"
    # The variant "extract" runs none of the packages' scripts.
    mmdebstrap --quiet --variant=extract --mode=chrootless --skip=check/chrootless --arch=arm64 \
        --include="$packages" trixie "$root" || return
    ln -sfn usr/lib "$root/lib"
    echo "$packages" >"$root/specs.txt"
}

[ $# = 1 ] || die "usage: $0 GROUP"
system_packages "$1"
if [ "$1" = build ]; then
    build_dependencies
elif [ "$1" = aarch64 ]; then
    locked sysroot-aarch64 create_aarch64_root
elif [ -e "$scripts/requirements/$1.conda" ]; then
    mapfile -t specs < <(grep -v '^#' "$scripts/requirements/$1.conda")
    conda_prefix "$cache/venv-$1" "${specs[@]}"
fi
if [ -e "$scripts/requirements/$1.txt" ]; then
    python_environment "$1"
fi
if [ "$1" = test ] || [ "$1" = bench ]; then
    locked perf-analyzer install_perf_analyzer "$cache/venv-$1/bin" ||
        say "could not install perf_analyzer; what needs it will be skipped"
fi
if [ "$1" = test ]; then
    conda_prefix "$cache/grpcurl" grpcurl
    ln -sf "$cache/grpcurl/bin/grpcurl" "$cache/venv-test/bin/"
fi
