#!/bin/bash
# Starts a daemon on a socket of its own, classifies the bundled pictures, and stops it.
# Usage: demo/run.sh BUILD
set -euo pipefail
demo=$(dirname "$0") build=$1

folder=$(mktemp -d)
export INFERD_SOCKET=$folder/inferd.sock
echo "\$ inferd --models $demo/digits.onnx"
"$build/inferd" --models "$demo/digits.onnx" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null || true; wait; rm -r "$folder"' EXIT

"$build/inferctl" ready --wait 30 >/dev/null
"$build/demo/classify" "$demo"/digit-*.npy
echo
echo "The pictures are from MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges."
