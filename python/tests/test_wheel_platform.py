"""A wheel gets the platform tag that its native libraries allow, wherever they lie."""

import os
import platform
import runpy
import subprocess
import zipfile

import pytest

from processes import ROOT

earned_platform = runpy.run_path(str(ROOT / "python/wheel_platform.py"))["earned_platform"]


def library(path, code, *options):
    command = [os.environ["CC"], "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-x", "none"]
    subprocess.run([*command, *options], input=code, text=True, check=True, timeout=60)
    return path


@pytest.mark.parametrize(
    ("needed", "version", "tag"),
    [
        ("libm.so.6", "GLIBC_2.28", "manylinux_2_28"),
        ("libm.so.6", "GLIBC_2.35", "manylinux_2_35"),
        ("libm.so.6", "GLIBC_ABI_DT_RELR", "linux"),
        ("libstdc++.so.6", "GLIBCXX_3.4.24", "manylinux_2_28"),
        ("libstdc++.so.6", "GLIBCXX_3.4.29", "linux"),
        ("libva.so.2", "VA_API_0.33", "linux"),
    ],
)
def test_a_library_in_a_jar_decides_the_tag(tmp_path, needed, version, tag):
    (tmp_path / "versions").write_text(f"{version} {{ global: f; }};")
    options = f"-Wl,-soname,{needed},--version-script,{tmp_path / 'versions'}"
    system = library(tmp_path / "system.so", "void f(void) {}", options)
    own = library(tmp_path / "own.so", "void f(void); void g(void) { f(); }", system)
    (tmp_path / "bundle").mkdir()
    with zipfile.ZipFile(tmp_path / "bundle/a.jar", "w") as jar:
        jar.write(own, "native/without-a-suffix")
    earned, reasons = earned_platform(tmp_path / "bundle")
    assert earned == f"{tag}_{platform.machine()}"
    assert len(reasons) == (tag != "manylinux_2_28")
