# shellcheck shell=bash
# Finds the tools that the build needs, and fetches the missing ones where it can.
# shellcheck disable=SC2154,SC2034  # The caller sets $root to the checkout, and reads the variables.
# Sourced by ./batchbus, ./mvnw and ./test. Everything fetched goes into $cache.

cache=${BATCHBUS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/batchbus}
# The processor to build for: x86_64 or aarch64.
arch=${BATCHBUS_ARCH:-$HOSTTYPE}
# Some distributions' compilers assume a recent processor or loader unless they are told otherwise.
portable=(-march=armv8-a)
[[ $arch != x86_64 ]] || portable=(-march=x86-64 "-Wl,-z,nopack-relative-relocs")

die() {
  echo "error: $*" >&2
  exit 1
}

require_linux() {
  [[ $OSTYPE == linux* ]] ||
    die "Batchbus runs on Linux only, and this is $OSTYPE. Use a Linux machine, a container or WSL 2."
}

# Runs a command while holding a lock, so that jobs started together do not fetch or build twice.
locked() {
  local lock=$1
  shift
  mkdir -p "${lock%/*}"
  (flock 9 && "$@" 9>&-) 9>"$lock"
}

# from_conda FOLDER PACKAGE...: installs conda-forge packages, if a conda client is at hand.
from_conda() {
  local client
  for client in micromamba mamba conda; do
    command -v "$client" >/dev/null || continue
    echo "batchbus: fetching $2 with $client into $1" >&2
    "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" \
      >>"$cache/fetch.log" 2>&1 && return
    rm -rf "$1"
  done
  return 1
}

# from_archive FOLDER URL [SHA512]: unpacks a .tar.gz that holds one top folder.
from_archive() {
  local part=$1.part status=0
  if command -v curl >/dev/null; then
    set -- "$1" "$2" "${3:-}" curl --fail --location --silent --show-error --connect-timeout 15 --output
  elif command -v wget >/dev/null; then
    set -- "$1" "$2" "${3:-}" wget --quiet --timeout 15 --tries 2 --output-document
  else
    return 1
  fi
  echo "batchbus: fetching $2 into $1" >&2
  rm -rf "$part"
  mkdir -p "$part/files"
  {
    "${@:4}" "$part/archive" "$2" &&
      { [[ -z $3 ]] || sha512sum --check <<<"$3  $part/archive"; } &&
      tar -xzf "$part/archive" -C "$part/files" --strip-components 1 &&
      rm -rf "$1" && mv "$part/files" "$1"
  } >>"$cache/fetch.log" 2>&1 || status=1
  rm -rf "$part"
  return $status
}

# Exports JAVA_HOME if a JDK 25 is installed. It reads "release" files, and starts no JVM.
find_jdk() {
  local on_path home
  on_path=$(command -v javac) && on_path=$(readlink -f "$on_path")
  local IFS=:
  # shellcheck disable=SC2086  # BATCHBUS_JDK_PATH is a list of patterns.
  for home in "${JAVA_HOME:-}" "${on_path%/bin/javac}" "$cache/jdk/lib/jvm" "$cache/jdk" \
    ${BATCHBUS_JDK_PATH-/usr/lib/jvm/*:/usr/lib64/jvm/*:/usr/java/*:/opt/java/*:/opt/*jdk*:$HOME/.sdkman/candidates/java/*:$HOME/.jdks/*}; do
    if [[ -x $home/bin/javac && -r $home/release && $(<"$home/release") =~ JAVA_VERSION=\"25[.\"] ]]; then
      export JAVA_HOME=$home
      return
    fi
  done
  return 1
}

fetch_jdk() {
  local temurin=https://api.adoptium.net/v3/binary/latest/25/ga/linux/${HOSTTYPE/x86_64/x64}/jdk/hotspot/normal/eclipse
  find_jdk || from_conda "$cache/jdk" openjdk=25 || from_archive "$cache/jdk" "${BATCHBUS_JDK_URL:-$temurin}"
}

require_jdk() {
  find_jdk || { locked "$cache/fetch.lock" fetch_jdk && find_jdk; } ||
    die "no JDK 25 was found or could be fetched. Install one (openjdk-25-jdk, or Temurin 25), or set JAVA_HOME to it."
}

# Sets $maven to Maven 3.8 or a later 3.x.
find_maven() {
  local core
  for maven in "$cache/maven/bin/mvn" "$(command -v mvn)"; do
    [[ -x $maven ]] || continue
    maven=$(readlink -f "$maven")
    for core in "${maven%/bin/mvn}"/lib/maven-core-*.jar; do
      [[ $(readlink -f "$core") =~ maven-core-3\.([89]|[1-9][0-9])\. || $core =~ maven-core-3\.x ]] && return
    done
  done
  return 1
}

fetch_maven() {
  find_maven || from_conda "$cache/maven" "maven=3.9" ||
    from_archive "$cache/maven" https://archive.apache.org/dist/maven/maven-3/3.9.16/binaries/apache-maven-3.9.16-bin.tar.gz \
      831a8591fe20c8243b1dbe7d71e3244f31d1665b0804b2e825e38cbbe5ce0cafb8338851f90780735568773e0a6cd07bbec107cda0b896b008b861075358b6f6
}

require_maven() {
  find_maven || { locked "$cache/fetch.lock" fetch_maven && find_maven; } ||
    die "no Maven was found or could be fetched. Install Maven 3.8 or 3.9."
}

# Exports CC. The build compiles the few lines of C that keep a bad image from ending the JVM.
find_cc() {
  local candidate candidates=("${CC:-}" cc gcc clang "$cache/cc/bin/gcc")
  [[ $arch == "$HOSTTYPE" ]] || candidates=("$arch-linux-gnu-gcc")
  for candidate in "${candidates[@]}"; do
    if command -v "$candidate" >/dev/null && "$candidate" -E -include setjmp.h - </dev/null >/dev/null 2>&1; then
      export CC=$candidate
      return
    fi
  done
  return 1
}

fetch_cc() {
  find_cc || from_conda "$cache/cc" gcc
}

require_cc() {
  [[ $arch == "$HOSTTYPE" ]] || find_cc ||
    die "building for $arch needs $arch-linux-gnu-gcc and its C headers (on Debian and Ubuntu, gcc-${arch/_/-}-linux-gnu and what it recommends)."
  find_cc || { locked "$cache/fetch.lock" fetch_cc && find_cc; } ||
    die "no C compiler was found or could be fetched. Install gcc and the C headers (build-essential on Debian and Ubuntu)."
}

# Sets $python to a Python that has pip.
find_pip() {
  for python in "${BATCHBUS_PYTHON:-}" python3 python "$cache/pip/bin/python"; do
    "$python" -c 'import pip, sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null && return
  done
  return 1
}

fetch_codecs() {
  [[ -d $codecs ]] && return
  find_pip || { from_conda "$cache/pip" pip && find_pip; } ||
    die "the image codecs are fetched with pip, and no Python 3.8 or later with pip was found. Install one (python3-pip)."
  echo "batchbus: fetching the image codecs with pip into $codecs" >&2
  rm -rf "$codecs.part"
  "$python" -m pip download --quiet --disable-pip-version-check --require-hashes --requirement "$1" --dest "$codecs.part" \
    --no-deps --only-binary :all: --platform "manylinux_2_28_$arch" --python-version 3.12 --implementation cp --abi cp312 >&2 &&
    "$python" -m zipfile --extract "$codecs.part"/*.whl "$codecs.part" && mv "$codecs.part" "$codecs"
}

# require_codecs PINS: sets $codecs to a folder with the files of the wheel that PINS names.
require_codecs() {
  codecs=$cache/codecs/$arch-$(sha256sum <"$1" | head --bytes 16)
  locked "$cache/fetch.lock" fetch_codecs "$1" || die "the image codecs could not be fetched. The reason is above."
}

# Exports MINIO, the S3 server of the tests.
find_minio() {
  MINIO=$(command -v "$cache/minio/bin/minio" || command -v minio) && export MINIO
}

fetch_minio() {
  find_minio || from_conda "$cache/minio" minio-server
}

# Sets $actionlint, the linter of GitHub's workflows.
find_actionlint() {
  actionlint=$(command -v "$cache/actionlint/bin/actionlint" || command -v actionlint)
}

fetch_actionlint() {
  find_actionlint || from_conda "$cache/actionlint" actionlint
}

# build MODULE_FOLDER: packages the module into its target/lib, if any source is newer than that.
build() {
  is_built "$1" || locked "$root/target/build.lock" rebuild "$1"
}

is_built() {
  local stamp=$root/$1/target/lib/built
  [[ -e $stamp && $(<"$stamp") == "$arch" && -z $(find "$root/pom.xml" "$root"/{batchbus-*,"$1"}/{pom.xml,src/main} -newer "$stamp" -print -quit) ]]
}

rebuild() {
  is_built "$1" && return
  local log=$root/target/build.log
  require_maven
  require_cc
  echo "batchbus: building $1 (the first build downloads its libraries)" >&2
  # Unlink, never overwrite: a running server still reads the old jars.
  rm -rf "${root:?}/$1"/target/{lib,dependency,*.jar}
  "$root/mvnw" --batch-mode --file "$root/pom.xml" --projects "$1" --also-make -Dmaven.test.skip package \
    >"$log" 2>&1 </dev/null || {
    grep --max-count 15 --extended-regexp 'ERROR|^error:' "$log" >&2
    die "the build failed. Its whole log is in $log"
  }
  mv "$root/$1/target/dependency" "$root/$1/target/lib"
  cp "$root/$1"/target/*.jar "$root/$1/target/lib/"
  echo "$arch" >"$root/$1/target/lib/built"
}
