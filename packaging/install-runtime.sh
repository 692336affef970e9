#!/bin/bash
# Copies oneDNN and the compiler runtimes that it needs, with their licences, into an installed tree.
# Usage: install-runtime.sh ONEDNN_PREFIX TREE CC
set -euo pipefail
onednn=$1 private=$2/lib/inferd licences=$2/share/doc/inferd/licences compiler=$3

carry() {
    local library=$onednn/lib/$1
    [ -e "$library" ] || library=$("$compiler" -print-file-name="$1")
    install -Dm644 "$library" "$private/$1"
}

rm -f "$private"/lib*.so.*
carry libdnnl.so.3
carry libgomp.so.1
if [[ $(ldd "$private/libdnnl.so.3" 2>&1) == *"not found"* ]]; then
    carry libstdc++.so.6
    carry libgcc_s.so.1
fi

install -d "$licences"
for file in "$onednn"/share/doc/dnnl/{LICENSE,THIRD-PARTY-PROGRAMS}; do
    [ ! -e "$file" ] || install -m644 "$file" "$licences/oneDNN-${file##*/}"
done
for file in "$onednn"/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION /usr/share/common-licenses/GPL-3; do
    [ ! -e "$file" ] || install -m644 "$file" "$licences/GCC-${file##*/}"
done
# Where llhttp is compiled in.
[ ! -e /usr/share/doc/node-llhttp/copyright ] || install -m644 /usr/share/doc/node-llhttp/copyright "$licences/llhttp"
install -m644 LICENSE "$licences/inferd"
