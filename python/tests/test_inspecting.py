"""check, preview, profile and doctor."""

import re

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
from PIL import Image

from pictures import noise, save
from processes import cli
from sources import png


def test_check_finds_damage_outside_any_crop_and_counts_the_classes(tmp_path):
    for number in range(9):
        save(noise(300, 40, number), tmp_path / f"images/{'ab'[number % 2]}/{number}.jpg")
    assert cli("check", tmp_path / "images").returncode == 0
    cut = tmp_path / "images/b/1.jpg"
    cut.write_bytes(cut.read_bytes()[:-900])
    (tmp_path / "images/a/\033[2J.png").write_text("no image")
    result = cli("check", tmp_path / "images", "--recipe=imagenet-eval")
    assert re.findall(r"^bad: .*images/(\S+):", result.stdout, re.M) in (
        names := ["a/\\u001b[2J.png", "b/1.jpg"],
        names[::-1],
    )
    assert re.findall(r"^(\d) +(\w) +(\d) +(\d)$", result.stdout, re.M) == [
        tuple("0a51"),
        tuple("1b31"),
    ]
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "8 good, 2 bad")


def write_parquet(file):
    table = pyarrow.table({"image": [png(number, 300) for number in range(600)]})
    pyarrow.parquet.write_table(table, file, row_group_size=200, use_dictionary=False)
    return file


def test_check_goes_on_after_a_damaged_row_group(tmp_path):
    file = write_parquet(tmp_path / "all.parquet")
    with file.open("r+b") as damaged:
        damaged.seek(pyarrow.parquet.read_metadata(file).row_group(1).column(0).data_page_offset)
        damaged.write(b"\xff" * 40)
    result = cli("check", file)
    assert re.findall(r"^bad: row (\d+) .* the next (\d+):", result.stdout, re.M) == [
        ("200", "199")
    ]
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "400 good, 200 bad")


def test_profile_counts_all_samples_of_the_pieces_that_it_has_read(store):
    write_parquet(store.folder / "all.parquet")
    store.delay_s = 0.3
    output = cli("profile", f"{store.url}/all.parquet", "--time=1s", "--cache=decoded").stdout
    assert "600 read" in output
    assert "timed from the decoded cache" in output
    assert "Try" not in output


def test_preview_undoes_the_normalising_labels_each_sample_and_overwrites_nothing(tmp_path):
    colours = {"red": (200, 30, 30), "grün": (20, 160, 60)}
    for name, colour in colours.items():
        save(np.full((50, 60, 3), colour, "uint8"), tmp_path / f"images/{name}/0.png")
    for name in ("images-preview.png", "images-preview-2.png"):
        assert f"wrote {name}" in cli("preview", "images", cwd=tmp_path).stdout
    sheet = np.asarray(Image.open(tmp_path / name))
    for colour in colours.values():
        assert (sheet == colour).all(-1).sum() == 3 * 160 * 160
    assert 100 < (sheet[16 + 160 :].max(-1) < 128).sum() < 2000, "there is text under the tiles"


def test_audio_is_previewed_as_spectrograms_and_profiled_by_step(tmp_path):
    (tmp_path / "tones").mkdir()
    soundfile.write(tmp_path / "tones/0.wav", 0.5 * np.sin(np.arange(16000) * np.pi / 2), 16000)
    (tmp_path / "r.toml").write_text(
        'audio = [{ step = "StartCrop", seconds = 1 }, { step = "Noise", snr_db = 40 }]'
    )
    assert (
        cli("preview", "tones", "--recipe=r.toml", "--output=p.png", cwd=tmp_path).returncode == 0
    )
    tile = np.asarray(Image.open(tmp_path / "p.png"))[16:136, 16:256]
    assert abs(tile.sum((1, 2)).argmax() - 60) <= 1, "a quarter of the rate is half way up"
    output = cli("profile", "tones", "--recipe=r.toml", "--time=1s", cwd=tmp_path).stdout
    assert {"decode", "Noise", "all"} <= set(
        re.findall(r"^(\w+) +[\d.]+ +[\d,]+ +\d+%$", output, re.M)
    )


@pytest.mark.users_jvm
def test_profile_tells_slow_storage_from_slow_preparing_and_works_out_the_cores(store):
    for number in range(40):
        save(noise(64, 64, number), store.folder / f"{number}.jpg")
    (store.folder / "all.csv").write_text("path\n" + "".join(f"{n}.jpg\n" for n in range(40)))
    store.delay_s = 0.5
    slow = cli("profile", f"{store.url}/all.csv", "--size=8", "--fetchers=1", "--time=2s").stdout
    assert "The limit is fetching" in slow
    (store.folder / "r.toml").write_text(
        'image = [{ step = "Resize", size = 900 }, { step = "GaussianBlur", kernel_size = 51 }]'
    )
    heavy = cli(
        "profile",
        store.folder / "all.csv",
        "--recipe",
        store.folder / "r.toml",
        "--time=2s",
        "--jobs=1,10",
        "--speed=500",
    ).stdout
    assert "The limit is preparing, and most of all: GaussianBlur" in heavy
    ms = float(re.search(r"^all +([\d.]+)", heavy, re.M)[1])
    cores = re.search(r"^10 +([\d.,]+) +([\d.,]+) ", heavy, re.M).groups()
    np.testing.assert_allclose(
        [float(each.replace(",", "")) for each in cores], [5 * ms, 0.5 * ms], atol=0.06
    )


@pytest.mark.users_jvm
def test_doctor_passes_here_and_says_how_to_mend_what_is_wrong(sockets):
    healthy = cli("doctor")
    assert (healthy.returncode, "FAIL" in healthy.stdout) == (0, False), healthy.stdout
    assert len(re.findall(r"^ok +(Images|Audio, video|Models) ", healthy.stdout, re.M)) == 3
    sockets.chmod(0o777)
    sick = cli("doctor")
    sockets.chmod(0o700)
    assert sick.returncode == 1
    assert re.search(r"^FAIL +Sockets .*chmod 700", sick.stdout, re.M)
