#!/bin/bash
# Boots a minimal Debian under systemd-nspawn, and runs test_service.py in it as root.
# Usage: boot.sh PACKAGE.deb CLIENT.whl
set -euo pipefail
cache=${INFERD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inferd}
[ "$(id -u)" = 0 ] || exec sudo env INFERD_CACHE="$cache" "$0" "$@"
package=$1 wheel=$2

# The package depends on the libraries of the release that built it, so the tree is of that release.
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
libraries=$(dpkg-deb --field "$package" Depends | grep -oE '\blib[a-z0-9.+-]+' | paste -sd,)
include=systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,python3-numpy,python3-pytest,$libraries
components=main
if grep -qx ID=ubuntu /etc/os-release; then components=main,universe; fi

pristine=$cache/systemd-tree
if [ "$(cat "$pristine/.contents" 2>/dev/null)" != "$suite $include" ]; then
    echo "inferd: installing a minimal $suite tree into $pristine"
    rm -rf --one-file-system "$pristine"
    debootstrap --variant=minbase --components=$components --include="$include" "$suite" "$pristine" >/dev/null
    rm -f "$pristine"/var/cache/apt/archives/*.deb
    echo "$suite $include" >"$pristine/.contents"
fi

tree=$(mktemp -d "$cache/systemd-run.XXXXXX")
trap 'rm -rf --one-file-system "$tree"' EXIT
cp -a --reflink=auto "$pristine/." "$tree"
install -Dm644 -t "$tree/test" tests/systemd/test_service.py demo/digits.onnx demo/digit-7.npy
install -m644 "$package" "$tree/test/inferd.deb"
python3 -m zipfile -e "$wheel" "$tree/usr/lib/python3/dist-packages"

cat >"$tree/etc/systemd/system/test.service" <<'END'
[Unit]
Wants=dbus.service systemd-user-sessions.service
After=dbus.service
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=exec
WorkingDirectory=/test
StandardOutput=file:/test/report
ExecStart=/bin/sh -c 'python3 -m pytest -v -s -rs --tb=short && touch passed || journalctl -n 80 -u "inferd*"'
END

timeout 900 systemd-nspawn -q --register=no --keep-unit --private-network --console=pipe -D "$tree" -b -- \
    systemd.unit=test.service </dev/null >"$tree/test/console" 2>&1 || true
cat "$tree/test/report" || cat "$tree/test/console"
test -e "$tree/test/passed"
