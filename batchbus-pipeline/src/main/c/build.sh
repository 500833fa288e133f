#!/usr/bin/env bash
# build.sh HEADERS OUT: compiles the guards, and puts them in OUT beside the codecs that they call.
set -euo pipefail
sources=$(dirname "$(readlink -f "$0")")
root=${sources%/batchbus-pipeline/*}
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"

require_cc
require_codecs "$sources/codecs.txt"
rm -rf "$2"
mkdir -p "$2"
cd "$2"
# Each comes after those that it needs.
for name in jpeg png16 sharpyuv webp lzma zstd tiff; do
  cp "$codecs/pillow.libs/lib$name"-* .
  echo "lib$name"-*
done >load-order
cp "$codecs"/pillow-*/licenses/LICENSE .
"$CC" "${portable[@]}" -std=c11 -O3 -ffp-contract=off -Wall -Wextra -shared -fPIC -isystem "$1" \
  -o libguards.so "$sources"/*.c ./lib{jpeg,png16,webp,tiff}-* -Wl,-rpath-link,.
