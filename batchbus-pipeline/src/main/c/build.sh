#!/bin/sh
# build.sh LEPTONICA OUT: compiles the guards, and puts them in OUT beside the library they call.
set -eu
mkdir -p "$2"
cp "$1/libleptonica.so.6" "$2/"
"${CC:-cc}" -std=c11 -O3 -ffp-contract=off -Wall -Wextra -shared -fPIC -isystem "$1/include" \
  -o "$2/libguards.so" "$(dirname "$0")"/*.c "$1/libleptonica.so.6"
