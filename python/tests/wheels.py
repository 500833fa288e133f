"""Checks of a built wheel. They read its libraries with binutils, which the build does not use."""

import fnmatch
import io
import os
import re
import subprocess
import zipfile
from pathlib import Path, PurePath

SYSTEM = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "libz"}
LATEST = {"GLIBC": "2.28", "GLIBCXX": "3.4.24", "CXXABI": "1.3.11", "GCC": "7.0.0", "ZLIB": "1.2.9"}


def files_in(archive):
    with zipfile.ZipFile(archive) as files:
        for name in files.namelist():
            if name.endswith(".jar"):
                yield from files_in(io.BytesIO(files.read(name)))
            elif not name.endswith(".class"):
                yield name, files.read(name)


def number(version):
    return [int(part) for part in re.findall(r"\d+", version)]


def beyond_manylinux_2_28(wheel, scratch):
    """Return, for each native library, what it needs and such a system lacks."""
    dumps = {}
    for name, content in files_in(wheel):
        if content.startswith(b"\x7fELF"):
            scratch.write_bytes(content)
            command = ["objdump", "--private-headers", scratch]
            dumps[name] = subprocess.check_output(command, text=True, timeout=60)
    bundled = {PurePath(name).name for name in dumps}
    bundled |= set(re.findall(r"SONAME +(\S+)", "".join(dumps.values())))
    beyond = {name: [] for name in dumps}
    for name, dump in dumps.items():
        for library in set(re.findall(r"NEEDED +(\S+)", dump)) - bundled:
            if library.split(".")[0] not in SYSTEM and not library.startswith("ld-linux"):
                beyond[name].append(library)
        for library, lines in re.findall(r"required from (\S+):\n((?: +0x.*\n)+)", dump):
            for family, version in re.findall(r" ([A-Z]+)_(\S+)\n", lines):
                is_met = [] < number(version) <= number(LATEST.get(family, ""))
                if library not in bundled and not is_met:
                    beyond[name].append(f"{family}_{version}")
    return beyond


def require_an_honest_tag(wheel, scratch):
    needs = beyond_manylinux_2_28(wheel, scratch)
    for part in "libjvm", "libguards", "libjpeg", "libavcodec", "libonnxruntime", "libzstd-jni":
        assert any(part in name for name in needs), part
    too_new = {name: beyond for name, beyond in needs.items() if beyond}
    # Only the runtime depends on the machine that builds, and Temurin's is portable.
    assert [name for name in too_new if "/runtime/" not in name] == [], too_new
    if "Temurin" in Path(os.environ["JAVA_HOME"], "release").read_text():
        assert too_new == {}
    assert ("-manylinux_2_28_" in wheel.name) == (too_new == {})


def require_licences(wheel):
    with zipfile.ZipFile(wheel) as files:
        names = files.namelist()
        (index,) = fnmatch.filter(names, "*.dist-info/licenses/licenses/README.md")
        text = files.read(index).decode()
        for link in re.findall(r"]\(([^:)]+)\)", text):
            assert index.replace("README.md", link) in names
        assert fnmatch.filter(names, "*/runtime/legal/java.base/LICENSE")
        listed = re.findall(r"`(\S+\*)`", text)
        for jar in fnmatch.filter(names, "*.jar"):
            inside = zipfile.ZipFile(io.BytesIO(files.read(jar))).namelist()
            is_listed = any(PurePath(jar).match(pattern) for pattern in listed)
            has_own = fnmatch.filter(inside, "META-INF/LICENSE*") or "/runtime/" in jar
            assert is_listed or has_own, f"licenses/README.md does not cover {jar}"
