#!/bin/bash
# Turns the tree that `make install` left in WORK/debian/inferd into a package.
# Usage: build.sh WORK VERSION PACKAGE
set -euo pipefail
umask 022
here=$(cd "$(dirname "$0")" && pwd) version=$2 package=$(realpath -m "$3")
cd "$1"
tree=debian/inferd docs=debian/inferd/usr/share/doc/inferd

binaries=("$tree"/usr/bin/* "$tree"/usr/lib/inferd/* "$tree"/usr/lib/*/libinferd.so.*.*)
strip --strip-unneeded --remove-section=.comment "${binaries[@]}"

cp "$here/control" debian/
cat >debian/changelog <<END
inferd ($version) unstable; urgency=medium

  * Release $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END
install -m644 -t "$docs" debian/changelog "$here/copyright"
gzip -9n "$docs/changelog" "$tree"/usr/share/man/*/*
install -Dm644 "$here/lintian-overrides" "$tree/usr/share/lintian/overrides/inferd"

install -Dm755 -t "$tree/DEBIAN" "$here"/{postinst,prerm,postrm}
echo /etc/inferd/config.json >"$tree/DEBIAN/conffiles"
echo "activate-noawait ldconfig" >"$tree/DEBIAN/triggers"
soname=$(objdump -p "${binaries[-1]}" | awk '$1 == "SONAME" { print $2 }')
echo "libinferd ${soname##*.} inferd (>= $version)" >"$tree/DEBIAN/shlibs"
(cd "$tree" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
dpkg-shlibdeps --warnings=0 -l"$tree/usr/lib/inferd" "${binaries[@]}"
dpkg-gencontrol -P"$tree"
chmod -R u+w,go=rX "$tree"
dpkg-deb --root-owner-group -Zxz --build "$tree" "$package"
