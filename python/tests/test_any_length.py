"""Recordings, pictures and lists of any length arrive padded, and may be bucketed."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
import torchaudio
from scipy import stats
from transformers import WhisperFeatureExtractor

import batchbus
from nodes import Job, start_nodes
from pictures import noise, save
from processes import DEADLINE_S, ROOT, streams
from recipes import link_copies, step
from rectangles import make_scenes, write_both, write_lines

pytestmark = pytest.mark.usefixtures("stops_streams")

MONO = {"audio": ["Mono"]}
COUNT = 1500
BOX_FIELDS = ("boxes", "labels", "iscrowd", "image_id")


def write_sounds(folder, lengths, rate=1000):
    folder.mkdir()
    sounds = [np.random.default_rng(n).uniform(-1, 1, n).astype("float32") for n in lengths]
    for number, sound in enumerate(sounds):
        soundfile.write(folder / f"{number:04}.wav", sound, rate, "FLOAT")
    return sounds


def assert_padded(batch, rows, fill=0):
    assert batch.shape == (len(rows), *np.max([row.shape for row in rows], 0))
    for padded, row in zip(batch, rows, strict=True):
        after = [(0, a - b) for a, b in zip(padded.shape, row.shape, strict=True)]
        np.testing.assert_array_equal(padded, np.pad(row, after, constant_values=fill))


@pytest.mark.parametrize("options", [{}, {"offset": 2}, {"reorder": True, "pad_value": -2}])
def test_whole_recordings_are_padded_to_the_longest_of_each_batch(tmp_path, options):
    sounds = write_sounds(tmp_path / "a", [900, 1, 5000, 70, 2500, 3, 800], 16_000)
    fields = ("audio", "audio_length", "index")
    for size in 2, 5:
        with batchbus.load(tmp_path / "a", MONO, size, fields=fields, **options) as loader:
            batches = list(loader)
        assert sorted(torch.cat([index for *_, index in batches]).tolist()) == list(range(7))
        for audio, lengths, index in batches:
            assert_padded(
                audio.numpy(), [sounds[n][None] for n in index], options.get("pad_value", 0)
            )
            assert lengths.tolist() == [len(sounds[n]) for n in index]


def test_a_whole_spectrogram_is_that_of_a_crop_as_long(tmp_path):
    write_sounds(tmp_path / "a", [4000, 1234, 4000, 77], 8000)
    chain = [step("Resample", rate=16_000), step("StartCrop", samples=8000), "LogMel"]
    recipe = {"audio": chain, "whole": {"from": "audio", "steps": chain[::2]}}
    fields = ("audio", "audio_length", "whole", "whole_length")
    with batchbus.load(tmp_path / "a", recipe, 1, fields=fields) as loader:
        for cropped, frames, whole, length in loader:
            assert frames == length == whole.shape[-1]
            torch.testing.assert_close(whole, cropped[..., :frames], atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "seconds"),
    [({"steps": ["Mono"], "max_seconds": 2}, 2), (["WhisperLogMel"], 30), (["Mono"], 120)],
)
def test_a_recording_over_the_limit_is_left_out_and_never_cut(tmp_path, recipe, seconds):
    write_sounds(tmp_path / "a", [1000 * seconds, 1000 * seconds + 10, 500])
    with (
        pytest.warns(batchbus.SkippedSampleWarning, match=rf"0001.wav: it lasts {seconds}.01 sec"),
        batchbus.load(tmp_path / "a", {"audio": recipe}, 3, fields=("index",)) as loader,
    ):
        assert [index.tolist() for (index,) in loader] == [[0, 2]]


def test_pictures_of_different_sizes_are_padded_and_tell_their_sizes(tmp_path):
    pictures = [noise(*size) for size in [(5, 9), (12, 4), (40, 40), (7, 7), (3, 2)]]
    for number, picture in enumerate(pictures):
        save(picture, tmp_path / f"a/{number}.png")
    options = {"fields": ("image", "image_size"), "framework": "numpy", "dtype": "uint8"}
    with batchbus.load(tmp_path / "a", [], 5, **options) as loader:
        ((images, sizes),) = loader
    assert_padded(images, [each.transpose(2, 0, 1) for each in pictures])
    assert sizes.tolist() == [list(each.shape[:2]) for each in pictures]
    recipe = {"image": {"steps": [], "max_pixels": 49, "channels_last": True}}
    with (
        pytest.warns(batchbus.SkippedSampleWarning, match="40 x 40, and the limit is 49 pixels"),
        batchbus.load(tmp_path / "a", recipe, 5, **options) as loader,
    ):
        assert_padded(next(iter(loader))[0], pictures[:2] + pictures[3:])


def test_a_large_picture_leaves_no_memory_behind(tmp_path):
    link_copies(save(noise(8, 8), tmp_path / "a/0.png"), 40)
    (tmp_path / "a/7.png").unlink()
    save(np.zeros((1500, 1500), "uint8"), tmp_path / "a/7.png")
    with batchbus.load(tmp_path / "a", ["RandomHorizontalFlip"], 1, fields=("index",)) as loader:
        for _ in range(12):
            assert len(list(loader)) == 40
        files = Path(f"/proc/{loader.stats()['pid']}/fd").iterdir()
        pool = next(file for file in files if "memfd:batchbus" in str(file.readlink()))
        assert pool.stat().st_blocks * 512 < 3 * 1500 * 1500 * 12


def test_lists_of_numbers_are_padded(tmp_path):
    tokens = [[5, 6, 7], [], [2**40], [1, 2]]
    points = [[[0.5, 1]], [[1, 2], [3, 4.5]], [], [[9, 9]]]
    pq.write_table(pa.table({"input_ids": tokens, "points": points}), tmp_path / "a.parquet")
    save(noise(4, 4), tmp_path / "0.png")
    rows = (
        {"path": "0.png", "input_ids": a, "points": b} for a, b in zip(tokens, points, strict=True)
    )
    fields = ("input_ids", "input_ids_length", "points")
    for source in tmp_path / "a.parquet", write_lines(tmp_path / "a.jsonl", rows):
        options = {"fields": fields, "shuffle": False, "pad_value": {"input_ids": -100}}
        with batchbus.load(source, None, 4, **options) as loader:
            ((ids, lengths, found),) = loader
        assert_padded(ids.numpy(), [np.array(row, int) for row in tokens], -100)
        assert lengths.tolist() == [3, 0, 1, 2]
        assert_padded(found.numpy(), [np.reshape(row, (-1, 2)) for row in points])
    with pytest.raises(batchbus.Error, match="the fields of any length are: input_ids, points"):
        batchbus.load(tmp_path / "a.parquet", None, 4, pad_value={"ids": 0})


def test_short_transcripts_are_not_taken_for_classes(tmp_path):
    write_sounds(tmp_path / "a", [50])
    rows = [{"audio": "a/0000.wav", "labels": ids} for ids in ([24, 4, 18], [13, 14])]
    with (
        pytest.warns(UserWarning, match="as transcripts do"),
        batchbus.load(
            write_lines(tmp_path / "a.jsonl", rows), MONO, 2, fields=("labels",)
        ) as loader,
    ):
        assert [ids.tolist() for (ids,) in loader] == [[[24, 4, 18], [13, 14, 0]]]


def test_lists_and_padded_fields_reach_a_gpu(tmp_path, script, gpu):
    program = """
        import json, sys, batchbus, fake_torch_cuda
        found = []
        for device in None, "cuda":
            options = {"box_format": "xyxy", "pad_value": {"mask": 255}, "device": device}
            ((images, targets, masks),) = batchbus.load(sys.argv[1], [], 4, **options)
            tensors = [*images, masks, *(each for target in targets for each in target.values())]
            assert {each.device.type for each in tensors} == {device or "cpu"}
            found.append([each.cpu().tolist() for each in tensors])
        print(json.dumps(found[0] == found[1]))
    """
    assert script(program, write_both(make_scenes(4), tmp_path)).result()


@pytest.mark.parametrize(("options", "more"), [((), ()), (("--box-format", "xyxy"), BOX_FIELDS)])
def test_java_gets_the_same_fields(tmp_path, serve, options, more):
    (tmp_path / "recipe.toml").write_text("image = []")
    manifest = write_both(make_scenes(4), tmp_path)
    serve(manifest, "--recipe", tmp_path / "recipe.toml", *options)
    fields = ("image", "mask", "orig_size", "image_size", *more)
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    java += ["-cp", ROOT / "batchbus-cli/target/lib/*", Path(__file__).with_name("PrintBatch.java")]
    lines = subprocess.check_output([*java, "s", *fields], timeout=DEADLINE_S).splitlines()
    with batchbus.Consumer("s", 4, fields=fields) as loader:
        (batch,) = loader
    for line, field in zip(lines, batch, strict=True):
        tensors = field if isinstance(field, list) else [field]
        for (shape, values), tensor in zip(json.loads(line), tensors, strict=True):
            assert torch.tensor(values).float().view(shape).equal(tensor.float())


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Lengths from 1 to 30, as those of speech are in seconds."""
    folder = tmp_path_factory.mktemp("speech") / "a"
    write_sounds(folder, np.random.default_rng(0).integers(100, 3000, COUNT))
    return folder


def bucketed(source, size, **options):
    fields = ("audio_length", "index", "padding")
    return batchbus.load(source, MONO, size, bucket_by="audio_length", fields=fields, **options)


def padding_of(batches):
    return 1 - sum(x.sum() for x, *_ in batches) / sum(len(x) * x.max() for x, *_ in batches)


def indices_of(batches):
    return [n for _, index, is_repeat in batches for n in index[~is_repeat].tolist()]


def test_buckets_hold_each_sample_once_with_little_padding_in_a_random_order(speech):
    with bucketed(speech, 16, seed=1) as loader:
        epochs = [list(loader), list(loader)]
    for batches in epochs:
        assert sorted(indices_of(batches)) == list(range(COUNT))
        assert [len(x) for x, *_ in batches] == [16] * (COUNT // 16) + [COUNT % 16]
        assert padding_of(batches) < 0.1
        means = [float(x.float().mean()) for x, *_ in batches]
        assert abs(stats.spearmanr(means, range(len(means))).statistic) < 0.3
        assert abs(stats.pearsonr(means[1:], means[:-1]).statistic) < 0.3
    first, second = ({frozenset(index.tolist()) for _, index, _ in each} for each in epochs)
    assert not first & second
    with bucketed(speech, 16, seed=1) as loader:
        assert indices_of(loader) == indices_of(epochs[0])


def test_jobs_with_other_batch_sizes_share_their_buckets(speech):
    with bucketed(speech, 24) as large, bucketed(speech, 9) as small:
        passes, seen = {24: iter(large), 9: iter(small)}, {24: [], 9: []}
        for row, size in itertools.product(range(COUNT), passes):
            if row % size == 0:
                seen[size].append(next(passes[size]))
        assert streams()[0]["prepared"] < 1.1 * COUNT
    for batches in seen.values():
        assert sorted(indices_of(batches)) == list(range(COUNT))
        assert padding_of(batches) < 0.1


def test_buckets_resume_and_drop_any_samples_last(speech):
    with bucketed(speech, 16) as loader:
        before = list(itertools.islice(loader, 30))
        state = loader.state_dict()
    with bucketed(speech, 10) as loader:
        loader.load_state_dict(state)
        after = list(loader)
    assert sorted(indices_of(before + after)) == list(range(COUNT))
    assert padding_of(after) < 0.1
    with bucketed(speech, 16, drop_last=True, subset=range(40), seed=1) as loader:
        dropped = [set(range(40)) - set(indices_of(loader)) for _ in range(40)]
    assert {len(each) for each in dropped} == {8}
    assert set.union(*dropped) == set(range(40))


@pytest.mark.filterwarnings("ignore::batchbus.SkippedSampleWarning")
@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_take_equal_steps_through_buckets_with_bad_samples(speech, tmp_path, script, ranks):
    (tmp_path / "a").mkdir()
    for number, file in enumerate(sorted(speech.iterdir())):
        (tmp_path / "a" / file.name).symlink_to(file if number % 50 else "gone")
    program = """
        import json, sys, warnings, batchbus
        warnings.simplefilter("ignore")
        group = {"group": "g", "rank": int(sys.argv[2]), "world_size": int(sys.argv[3])}
        fields = ("audio_length", "index", "padding")
        loader = batchbus.load(
            sys.argv[1], {"audio": ["Mono"]}, 7, bucket_by=fields[0], fields=fields, **group
        )
        print(json.dumps([[field.tolist() for field in batch] for batch in loader]))
    """
    jobs = [script(program, tmp_path / "a", rank, ranks) for rank in range(ranks)]
    steps = [[list(map(torch.tensor, x)) for x in job.result()] for job in jobs]
    assert len({len(each) for each in steps}) == 1
    batches = list(itertools.chain(*steps))
    assert sorted(indices_of(batches)) == [n for n in range(COUNT) if n % 50]
    assert padding_of(batches) < 0.1


def test_several_nodes_bucket_alike_and_resume_with_the_same_steps(speech, serve, tmp_path):
    (tmp_path / "mono.toml").write_text('[audio]\nsteps = ["Mono"]\n')
    start_nodes(
        serve, speech, [2, 1], "--recipe", tmp_path / "mono.toml", "--bucket-by", "audio_length"
    )
    fields = ("audio_length", "index", "padding")
    job = Job([2, 1], 8, fields=fields, framework="torch")
    steps, state = [], None
    for batches in zip(*job.ranks, strict=True):
        steps.append(batches)
        state = job.ranks[0].state_dict() if len(steps) == 21 else state
    everything = list(itertools.chain(*steps))
    assert sorted(indices_of(everything)) == list(range(COUNT))
    assert padding_of(everything) < 0.1
    means = np.array([[float(x.float().mean()) for x, *_ in batches] for batches in steps])
    assert stats.pearsonr(means[:, 0], means[:, 2]).statistic > 0.9
    assert abs(stats.spearmanr(means[:, 0], range(len(means))).statistic) < 0.3
    for rank in job.ranks:
        rank.load_state_dict(state)
    rest = itertools.chain(*zip(*job.ranks, strict=True))
    assert indices_of(rest) == indices_of(itertools.chain(*steps[21:]))
    with pytest.raises(ValueError, match="the same batch size"):
        Job([2, 1], 4, name="other", fields=fields).ranks[0].load_state_dict(state)


def test_buckets_by_aspect_ratio_keep_wide_and_tall_pictures_apart(tmp_path):
    for number in range(64):
        side = 8 + number % 5
        save(noise(*(side, 2 * side)[:: 1 if number % 2 else -1]), tmp_path / f"a/{number}.png")
    with batchbus.load(tmp_path / "a", [], 4, bucket_by="aspect_ratio") as loader:
        assert [max(x.shape[2:]) / min(x.shape[2:]) for x, _ in loader] == [2] * 16
    with pytest.raises(batchbus.Error, match="needs images of different sizes"):
        batchbus.load(tmp_path / "a", "cifar-eval", 4, bucket_by="aspect_ratio")


@pytest.mark.parametrize("bands", [80, 128])
def test_whispers_features_equal_its_extractors(data, tmp_path, bands):
    sounds = [
        soundfile.read(x, dtype="float32")[0] for x in (data / "formats/speech").glob("*.flac")
    ]
    sounds += [np.resize(sounds[0], length) for length in (480_000, 479_900, 100)]
    sounds.append(np.zeros(5000, "float32"))
    (tmp_path / "a").mkdir()
    for number, sound in enumerate(sounds):
        soundfile.write(tmp_path / f"a/{number}.wav", sound, 16_000, "FLOAT")
    recipe, fields = {"audio": [step("WhisperLogMel", n_mels=bands)]}, ("audio", "audio_length")
    with batchbus.load(tmp_path / "a", recipe, 8, fields=fields, framework="numpy") as loader:
        ((features, lengths),) = loader
    extract = WhisperFeatureExtractor(feature_size=bands)
    theirs = extract(sounds, sampling_rate=16_000, return_attention_mask=True)
    np.testing.assert_allclose(features, theirs.input_features, atol=1e-4, rtol=0)
    assert lengths.tolist() == theirs.attention_mask.sum(1).tolist()


@pytest.mark.parametrize(("name", "axis"), [("TimeMasking", 1), ("FrequencyMasking", 0)])
def test_specaugments_masks_are_distributed_as_torchaudios(tmp_path, name, axis):
    write_sounds(tmp_path / "a", [9500], 16_000)
    link_copies(tmp_path / "a/0000.wav", 500)
    mask = step(name, value=999, **{"time_mask_param" if axis else "freq_mask_param": 25})
    recipe = {"audio": [step("StartCrop", seconds=1), "LogMel", mask]}
    with batchbus.load(tmp_path / "a", recipe, 500, seed=1) as loader:
        ((features, _),) = loader
    ours = features[:, 0] == 999
    assert not ours[..., 60:].any()
    torch.manual_seed(0)
    theirs = torch.stack(
        [getattr(torchaudio.transforms, name)(25)(torch.ones(1, 80, 60))[0] == 0 for _ in ours]
    )

    def stripes(masks):
        covered = masks.all(2 - axis)
        assert covered.equal(masks.any(2 - axis))
        return torch.stack([covered.sum(1), covered.int().argmax(1)], 1)

    assert stats.ks_2samp(stripes(ours[..., :60]), stripes(theirs)).pvalue.min() > 0.001
