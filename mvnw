#!/usr/bin/env bash
# Runs Maven on a JDK 25, and finds or fetches both first.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")
# shellcheck source=scripts/toolchain.sh
source "$root/scripts/toolchain.sh"

require_linux
require_jdk
require_maven
require_cc
[[ $arch == "$HOSTTYPE" ]] || export MAVEN_OPTS="${MAVEN_OPTS:-} -Dos.arch=${arch/x86_64/amd64}"
exec "$maven" "$@"
