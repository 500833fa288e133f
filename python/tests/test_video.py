"""Clips against PyAV's frames."""

import av
import numpy as np
import pytest

import batchbus
from pictures import film
from recipes import epoch, link_copies, only_stream, step
from sources import write_tar

pytestmark = pytest.mark.usefixtures("stops_streams")


def copy_packets(source, target, *, skipped=0, restamp=False):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [packet for packet in old.demux() if packet.size]
        for packet in packets[skipped:]:
            packet.stream = stream
            packet.pts = packet.dts if restamp else packet.pts
            new.mux(packet)
    return target


def frames_of(path):
    with av.open(path) as file:
        return np.stack(
            [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        ).astype(int)


def numbers_of(clip, frames):
    errors = np.stack([np.abs(frames - frame).mean((1, 2, 3)) for frame in clip])
    assert errors.min(1).max() < 1
    return errors.argmin(1).tolist()


def field(*steps, **options):
    return {
        "from": "video",
        "steps": list(steps),
        "dtype": "uint8",
        "channels_last": True,
        **options,
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("0.mp4", {}),
        ("0.mkv", {"uneven": True, "x264-params": "open-gop=1:scenecut=0"}),
        ("0.webm", {"codec": "libvpx-vp9", "colorspace": "bt709"}),
        ("0.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_clip_has_the_frames_at_its_stride_and_decodes_little_else(tmp_path, name, options):
    file = film(tmp_path / "videos" / name, 150, **options)
    recipe = {
        "video": field(step("RandomClip", frames=4, stride=3)),
        "middle": field(step("CenterClip", frames=2, stride=30)),
    }
    served, frames = epoch(link_copies(file, 40), recipe), frames_of(file)
    status = only_stream()
    assert status["counters"]["decoded_video_frames"] < 50 * status["prepared"]
    starts = set()
    for clip in served["video"]:
        numbers = numbers_of(clip, frames)
        assert numbers == [*range(numbers[0], numbers[0] + 12, 3)]
        starts.add(numbers[0])
    assert len(starts) > 25
    assert numbers_of(served["middle"][0], frames) == [59, 89]


@pytest.mark.parametrize(
    ("name", "damage"), [("0.mp4", {"restamp": True}), ("0.mkv", {"skipped": 5})]
)
def test_frames_are_numbered_as_they_decode_in_a_careless_copy(tmp_path, name, damage):
    (tmp_path / "videos").mkdir()
    original = film(tmp_path / "a.mp4", 80, **{"x264-params": "b-adapt=0:scenecut=0"})
    file = copy_packets(original, tmp_path / "videos" / name, **damage)
    recipe = {
        "video": field(step("RandomClip", frames=3)),
        "middle": field(step("CenterClip", frames=2)),
    }
    served, frames = epoch(link_copies(file, 12), recipe), frames_of(file)
    middle = (len(frames) - 2) // 2
    assert {tuple(numbers_of(clip, frames)) for clip in served["middle"]} == {(middle, middle + 1)}


def test_mpeg_ts_under_another_name_gives_the_frames_that_decode(tmp_path):
    plain = film(tmp_path / "a.ts", 70).read_bytes()
    contents = [
        plain,
        film(tmp_path / "b.m2ts", 70, "mpeg2video").read_bytes(),
        copy_packets(tmp_path / "a.ts", tmp_path / "joined-late.ts", skipped=5).read_bytes(),
        plain + film(tmp_path / "time-starts-again.ts", 31, crf="40").read_bytes(),
    ]
    (tmp_path / "videos").mkdir()
    for number, content in enumerate(contents):
        (tmp_path / f"videos/{number}.mp4").write_bytes(content)
    recipe = {"video": field(step("CenterClip", frames=3, stride=14))}
    for number, clip in enumerate(epoch(tmp_path / "videos", recipe, on_error="fail")["video"]):
        frames = frames_of(tmp_path / f"videos/{number}.mp4")
        first = (len(frames) - 29) // 2
        assert numbers_of(clip, frames) == [first, first + 14, first + 28], number


def test_a_clip_has_one_crop_and_flip_and_a_short_one_repeats_its_end(tmp_path):
    file = film(tmp_path / "0.mp4", 5)
    shard = write_tar(tmp_path / "all.tar", [(f"{n}.mp4", file.read_bytes()) for n in range(6)])
    steps = [
        step("RandomClip", frames=4, stride=2),
        step("RandomCrop", size=20),
        "RandomHorizontalFlip",
    ]
    recipe = {"video": field(*steps, views=3, channels_last=False), "whole": field(steps[0])}
    served = epoch(shard, recipe, "video_length")
    assert served["video"].shape == (6, 3, 4, 3, 20, 20)
    assert served["video_length"].tolist() == [[3] * 3] * 6
    whole = served["whole"][0]
    assert numbers_of(whole, frames_of(file)) == [0, 2, 4, 4]
    possible = {
        whole[:, y : y + 20, x : x + 20][:, :, ::way].transpose(0, 3, 1, 2).tobytes(): way
        for y in range(29)
        for x in range(47)
        for way in (1, -1)
    }
    assert {possible[clip.tobytes()] for row in served["video"] for clip in row} == {1, -1}


@pytest.mark.filterwarnings("ignore:these steps of the recipe run in Python")
def test_a_python_step_gets_a_clip_as_a_tensor_of_floats(tmp_path):
    film(tmp_path / "videos/0.mp4", 8)
    clip = step("CenterClip", frames=3)
    recipe = {"video": [clip], "back": {"from": "video", "steps": [clip, lambda x: x.flip(0)]}}
    served = epoch(tmp_path / "videos", recipe)
    np.testing.assert_array_equal(served["back"], served["video"][:, ::-1], strict=True)


def test_a_phones_rotation_and_mirroring_are_applied(tmp_path):
    turns = [(quarters, mirrors) for quarters in (-1, 0, 1, 2) for mirrors in (False, True)]
    for number, (quarters, mirrors) in enumerate(turns):
        file = film(tmp_path / f"videos/{number}.mov", 3, turn=(90 * quarters, mirrors))
    steps = step("CenterClip", frames=3), step("CenterCrop", size=40)
    clips = epoch(file.parent, {"video": field(*steps)})["video"]
    for clip, (quarters, mirrors) in zip(clips, turns, strict=True):
        turned = np.rot90(frames_of(file)[:, 4:44, 13:53], quarters, (1, 2))
        assert numbers_of(clip, turned[:, :, ::-1] if mirrors else turned) == [0, 1, 2]


def test_broken_videos_are_skipped_by_name(tmp_path):
    folder = tmp_path / "videos"
    film(folder / "good.mp4", 20).rename(folder / "good.avi")
    for file in (
        film(folder / "cut.mp4", 20),
        film(folder / "cut_after_its_index.mp4", 20, muxing={"movflags": "faststart"}),
        film(folder / "cut.mkv", 20),
        film(folder / "cut.ts", 20).rename(folder / "cut.ts.mp4"),
        film(folder / "cut.avi", 20, "mpeg4"),
    ):
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 9 // 10 | 1])
    (folder / "empty.webm").touch()
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile good.avi\n")
    with pytest.warns(batchbus.SkippedSampleWarning) as caught:
        served = epoch(folder, {"video": field(step("RandomClip", frames=2))})
    assert len(served["video"]) == 1
    news = sorted(str(warning.message).partition("videos/")[2] for warning in caught)
    assert [each.count("the file is cut off") for each in news] == [1, 1, 1, 1, 1, 0, 0], news
    assert news[5].startswith("empty.webm: the file is empty")
    assert news[6].startswith("list.mp4: it is not an MP4")
