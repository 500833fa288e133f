#!/usr/bin/env bash
# build.sh UNPACKED CLASSES: puts FFmpeg's libraries among the classes, changed to load on glibc 2.28.
set -euo pipefail
sources=$(dirname "$(readlink -f "$0")")
root=${sources%/batchbus-ffmpeg/*}
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"

require_jdk
require_cc
natives=$2/batchbus-native/${arch/x86_64/amd64}
mkdir -p "$natives"
# In glibc 2.28, threads and dlopen have libraries of their own.
"$CC" "${portable[@]}" -std=c11 -O2 -Wall -Wextra -shared -fPIC -o "$natives/libshim.so" "$sources/shim.c" \
  -Wl,-soname,libshim.so,--no-as-needed -l:libpthread.so.0 -l:libdl.so.2 -l:libstdc++.so.6
cd "$1"
"$JAVA_HOME/bin/java" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC "$sources/Retarget.java" "$2" \
  org/bytedeco/*/"linux-${arch/aarch64/arm64}"/*
