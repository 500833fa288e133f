"""Finds the platform tag that a folder's native libraries allow, those in jars included."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

_ELF = b"\x7fELF"
_ARCHITECTURES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}

# What every manylinux_2_28 system has, by auditwheel's policy.
_OLDEST_GLIBC = 28
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)|ld-linux-[\w-]+)\.so\.\d")
_LATEST_VERSIONS = {
    "GLIBCXX": (3, 4, 24),
    "CXXABI": (1, 3, 11),
    "GCC": (7, 0, 0),
    "ZLIB": (1, 2, 9),
}


@dataclass(frozen=True)
class _Library:
    name: str
    architecture: str
    needs: dict[str, list[str]]  # The symbol versions that it needs of each library.


def earned_platform(folder: Path) -> tuple[str, list[str]]:
    """Return the platform tag, and the reasons why it is not manylinux_2_28."""
    libraries = [_read(name, content) for name, content in _elf_files(folder)]
    architectures = {library.architecture: library.name for library in libraries}
    if len(architectures) != 1:
        raise SystemExit(f"error: the native libraries are not for one processor: {architectures}")
    (architecture,) = architectures
    bundled = {library.name for library in libraries}
    glibcs, reasons = [_OLDEST_GLIBC], []
    for library in libraries:
        for needed in sorted(library.needs.keys() - bundled):
            for need, glibc in _beyond_policy(needed, library.needs[needed]):
                glibcs.append(glibc)
                reasons.append(f"{library.name} needs {need}")
    kind = f"manylinux_2_{max(glibcs)}" if all(glibcs) else "linux"
    return f"{kind}_{architecture}", reasons


def _beyond_policy(library: str, versions: list[str]) -> Iterator[tuple[str, int]]:
    """Yield each need, with the glibc that meets it, or with 0 if a later glibc is not enough."""
    if not _SYSTEM_LIBRARY.fullmatch(library):
        yield library, 0
        return
    for version in versions:
        family, _, digits = version.rpartition("_")
        number = tuple(map(int, re.findall(r"\d+", digits)))
        if family == "GLIBC" and number:
            if number[1] > _OLDEST_GLIBC:
                yield version, number[1]
        elif family not in _LATEST_VERSIONS or number > _LATEST_VERSIONS[family]:
            yield version, 0


def _elf_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".jar":
            with zipfile.ZipFile(path) as jar:
                members = [name for name in jar.namelist() if not name.endswith(".class")]
                files = [(PurePath(name).name, jar.read(name)) for name in members]
        else:
            files = [(path.name, path.read_bytes())]
        yield from (file for file in files if file[1].startswith(_ELF))


def _read(name: str, content: bytes) -> _Library:
    elf = ELFFile(io.BytesIO(content))
    needs: dict[str, list[str]] = {}
    for section in elf.iter_sections():
        if isinstance(section, DynamicSection):
            needs = {needed: [] for needed in _names(section, "needed")} | needs
            name = next(_names(section, "soname"), name)
        elif isinstance(section, GNUVerNeedSection):
            for library, versions in section.iter_versions():
                needs[str(library.name)] = [version.name for version in versions]
    machine = elf.header["e_machine"]
    return _Library(name, _ARCHITECTURES.get(machine, machine), needs)


def _names(section: DynamicSection, kind: str) -> Iterator[str]:
    return (getattr(tag, kind) for tag in section.iter_tags(f"DT_{kind.upper()}"))
