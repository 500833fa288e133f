"""Audio against soundfile, SciPy and librosa."""

import io
import struct

import av
import librosa
import numpy as np
import pyarrow.parquet
import pytest
import soundfile
from scipy import signal, stats

import batchbus
from recipes import epoch, fields_from, link_copies, only_stream, step
from sources import write_tar

pytestmark = pytest.mark.usefixtures("stops_streams")

RATE = 16000
COMPILES_LIBROSA = pytest.mark.timeout(400)  # On a new machine, numba takes 30 s of CPU for it.


def hiss(samples, channels=1, seed=0):
    """Return noise without the highest tones, which each lossy codec treats its own way."""
    white = np.random.default_rng(seed).normal(0, 0.2, (samples, channels))
    return signal.sosfilt(signal.butter(8, 0.2, output="sos"), white, axis=0)


def write(path, sound, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", rate, sound.shape[1], subtype) as file:
        for start in range(0, len(sound), 1 << 16):
            file.write(sound[start : start + (1 << 16)])
    return path


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


def place_of(crop, whole):
    energy = np.cumsum(np.r_[0, whole.astype(float) ** 2])
    match = 2 * signal.correlate(whole.astype(float), crop.astype(float), "valid", "fft")
    return int((match - energy[len(crop) :] + energy[: -len(crop)]).argmax())


def decibels_apart(ours, theirs):
    return 10 * np.log10((theirs**2).sum() / max(((ours - theirs) ** 2).sum(), 1e-30))


def test_real_files_decode_as_soundfile_decodes_them(data, tmp_path):
    folders = (data / "formats" / name for name in ("wav", "flac", "speech"))
    files = [file for folder in folders for file in folder.iterdir() if file.suffix != ".txt"]
    files = [file for file in files if not file.read_bytes().startswith(b"RIFX")]  # Refused.
    alike = {}
    for file in files:
        streaminfo = int.from_bytes(file.read_bytes()[18:21]) >> 4  # soundfile refuses some FLAC.
        rate = streaminfo if file.suffix == ".flac" else soundfile.info(file).samplerate
        alike.setdefault(rate, []).append(file)
    for rate, group in alike.items():
        (tmp_path / f"{rate}.csv").write_text("".join(f"{name}\n" for name in ["audio", *group]))
        recipe = {"audio": ["Mono", step("StartCrop", samples=500_000)]}
        served = epoch(tmp_path / f"{rate}.csv", recipe, "audio_length", on_error="fail")
        for file, (sound,), length in zip(group, *served.values(), strict=True):
            if "no total" in file.name or "12 bit" in file.name:  # soundfile cannot read them.
                with av.open(file) as opened:
                    whole = np.hstack([frame.to_ndarray() for frame in opened.decode()])
                expected = whole.reshape(-1, 2).mean(1) / 2**15
            else:
                expected = read(file).mean(1)
            assert length == len(expected), file
            np.testing.assert_allclose(sound[:length], expected, atol=2e-5, err_msg=file.name)
            assert not sound[length:].any()


@COMPILES_LIBROSA
@pytest.mark.users_jvm
def test_real_speech_has_librosas_log_mel_after_resampling(data):
    folder = data / "formats/speech"
    start = ["Mono", step("Resample", rate=RATE), step("StartCrop", seconds=2)]
    served = epoch(folder, {"audio": [*start, "LogMel"]})["audio"]
    files = sorted(file for file in folder.iterdir() if file.suffix != ".txt")
    for file, (ours,) in zip(files, served, strict=True):
        sound = librosa.load(file, sr=RATE)[0][: 2 * RATE]
        power = librosa.feature.melspectrogram(
            y=sound, sr=RATE, n_fft=400, hop_length=160, n_mels=80
        )
        # The two resamplers roll off differently in the top bands.
        errors = np.abs(ours - librosa.power_to_db(power, top_db=None))[:74]
        assert errors.mean() < 0.02, file
        assert np.quantile(errors, 0.999) < 0.3, file


@pytest.mark.parametrize(
    ("suffix", "subtype", "tolerance"),
    [("wav", "PCM_24", 0), ("flac", None, 0), ("mp3", None, 1e-5), ("ogg", None, 1e-5)],
)
def test_a_crop_of_a_long_file_is_exact_and_decodes_little(tmp_path, suffix, subtype, tolerance):
    sound = hiss(120 * RATE, 2)
    sound *= 0.05 + (np.arange(len(sound)) % 7001 < 900)[:, None]  # Bursts change the frame size.
    file = write(tmp_path / f"audio/0.{suffix}", sound, subtype=subtype)
    recipe = fields_from(
        "audio", one=[step("RandomCrop", seconds=0.5)], middle=[step("CenterCrop", samples=777)]
    )
    served = epoch(link_copies(file, 16), recipe)
    status, whole = only_stream(), read(file)
    assert status["counters"]["decoded_audio_samples"] < 6 * RATE * status["prepared"]
    starts = [place_of(crop[0], whole[:, 0]) for crop in served["one"]]
    for start, crop in zip(starts, served["one"], strict=True):
        np.testing.assert_allclose(crop.T, whole[start : start + 8000], atol=tolerance)
    assert stats.kstest(starts, stats.uniform(0, len(whole)).cdf).pvalue > 0.001
    middle = whole[(len(whole) - 777) // 2 :][:777]
    np.testing.assert_allclose(served["middle"][0].T, middle, atol=tolerance)


def test_a_crop_is_a_part_of_the_whole_resampled_recording(tmp_path):
    rates = (8000, 11025, 16000, 22050, 44100, 44101, 96000)
    for number, rate in enumerate(rates):
        tones = np.arange(rate)[:, None] / rate * [211, 977, 2503] * 2 * np.pi
        write(
            tmp_path / f"audio/{number}.flac",
            0.5 * np.sin(tones + tones**2 / 9e4) * np.hanning(rate)[:, None],
            rate,
        )
    start = ["Mono", step("Resample", rate=RATE)]
    recipe = fields_from(
        "audio",
        whole=[*start, step("StartCrop", seconds=1.5)],
        parts=[*start, step("RandomCrop", samples=3000)],
    )
    recipe["parts"]["views"] = 4
    served = epoch(tmp_path / "audio", recipe, "whole_length", "parts_length")
    assert served["whole_length"].tolist() == [RATE] * len(rates)
    assert served["parts_length"].tolist() == [[3000] * 4] * len(rates)
    for number, rate in enumerate(rates):
        whole = served["whole"][number, 0, :RATE]
        stored = read(tmp_path / f"audio/{number}.flac").mean(1)
        assert decibels_apart(whole, signal.resample(stored, RATE)) > 60, rate
        places = [place_of(part, whole) for (part,) in served["parts"][number]]
        assert len(set(places)) == 4
        for place, (part,) in zip(places, served["parts"][number], strict=True):
            np.testing.assert_allclose(part, whole[place : place + 3000], atol=1e-5)


@COMPILES_LIBROSA
@pytest.mark.users_jvm
def test_each_effect_does_what_scipy_and_librosa_do(tmp_path):
    sound = read(
        write(tmp_path / "audio/0.wav", np.random.default_rng(0).normal(0, 0.1, (9000, 2)))
    ).T

    def butter(order, edges, kind):
        return signal.sosfilt(signal.butter(order, edges, kind, fs=RATE, output="sos"), sound)

    waves = {
        "louder": (step("Gain", db=6), sound * 10**0.3),
        "inverted": (step("PolarityInversion", p=1), -sound),
        "echoed": (step("Delay", seconds=0.1), signal.lfilter([1, *[0] * 1599, 0.5], 1, sound)),
        "low": (step("LowPass", cutoff=3000), butter(2, 3000, "low")),
        "low5": (step("LowPass", cutoff=300, order=5), butter(5, 300, "low")),
        "high3": (step("HighPass", cutoff=200, order=3), butter(3, 200, "high")),
        "band": (step("BandPass", low=300, high=3400), butter(2, [300, 3400], "band")),
        "band5": (step("BandPass", low=900, high=1000, order=5), butter(5, [900, 1000], "band")),
        "notch": (step("BandStop", low=50, high=700, order=3), butter(3, [50, 700], "stop")),
    }
    spectra = {
        "usual": {"n_fft": 400, "hop_length": 160, "n_mels": 80},
        "wide": {"n_fft": 2048, "hop_length": 512, "n_mels": 128, "win_length": 1001},
        "odd": {"n_fft": 441, "hop_length": 100, "n_mels": 20, "f_min": 60, "f_max": 7000},
        "htk": {"n_fft": 330, "hop_length": 400, "n_mels": 30, "mel_scale": "htk"},
    }
    steps = {name: each for name, (each, _) in waves.items()}
    steps |= {name: step("LogMel", **options) for name, options in spectra.items()}
    steps["noisy"] = step("Noise", snr_db=12)
    crop = step("RandomCrop", samples=12000)
    recipe = fields_from("audio", **{name: [crop, each] for name, each in steps.items()})
    recipe |= fields_from("audio", scaled=[crop, "LogMel", step("Normalize", mean=-40, std=20)])
    served = {name: x[0] for name, x in epoch(tmp_path / "audio", recipe, "usual_length").items()}

    def padded(values):
        return np.pad(values, [(0, 0), (0, 3000)])

    for name, (_, expected) in waves.items():
        np.testing.assert_allclose(served[name], padded(expected), atol=1e-6, err_msg=name)
    for name, options in spectra.items():
        theirs = {key.replace("f_m", "fm"): value for key, value in options.items()}
        if theirs.pop("mel_scale", None):
            theirs |= {"htk": True, "norm": None}
        power = librosa.feature.melspectrogram(y=padded(sound), sr=RATE, **theirs)
        expected = librosa.power_to_db(power, top_db=None)
        np.testing.assert_allclose(served[name], expected, atol=0.01, err_msg=name)
    assert served["usual_length"] == 1 + 9000 // 160
    np.testing.assert_allclose(served["scaled"], (served["usual"] + 40) / 20, atol=1e-5)
    added = served["noisy"][:, :9000] - sound
    assert decibels_apart(sound + added, sound) == pytest.approx(12, abs=0.2)
    assert stats.normaltest(added.ravel()).pvalue > 0.001
    assert not served["noisy"][:, 9000:].any()


def encoded(sound, kind, **options):
    file = io.BytesIO()
    soundfile.write(file, sound, RATE, format=kind, **options)
    return file.getvalue()


def test_length_comes_from_decoding_and_broken_files_are_skipped_by_name(tmp_path, store):
    sound = hiss(3 * RATE)
    wav, flac, mp3, ogg = (encoded(sound, kind) for kind in ("WAV", "FLAC", "MP3", "OGG"))
    frames_at = mp3.index(b"Xing") + 8
    tag = b"ID3\4\0\0\0\0\1\0" + bytes(128)
    good = {
        "unset.wav": wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:],
        "zero.wav": wav[:40] + bytes(4) + wav[44:],
        "chunks.wav": wav[:36] + b"junk\3\0\0\0abc\0" + wav[36:] + b"note\4\0\0\0text",
        "tagged.flac": tag + flac + b"TAG" + bytes(125),
        "tagged.mp3": tag + mp3 + b"TAG" + bytes(125),
        "lies_long.mp3": mp3[:frames_at] + struct.pack(">I", 900) + mp3[frames_at + 4 :],
        "lies_short.mp3": mp3[:frames_at] + struct.pack(">I", 9) + mp3[frames_at + 4 :],
        "really_flac.WAV": flac,
        "really_ogg.mp3": ogg,
    }
    whole = {"wav": wav, "flac": flac, "mp3": mp3, "ogg": ogg}
    others = {f"{kind}.WAV": encoded(sound, kind) for kind in ("RF64", "NIST", "W64", "CAF", "AU")}
    good |= others
    whole |= others
    bad = {f"cut.{suffix}": (x[:-777], "cut off") for suffix, x in whole.items()}
    bad |= {f"stub.{suffix}": (x[:30], "") for suffix, x in whole.items()}
    (store.folder / "a.wav").write_bytes(wav)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{store.url}/a.wav\n#EXT-X-ENDLIST\n"
    bad |= {
        "empty.wav": (b"", "the file is empty"),
        "page.mp3": (b"<html>Not found</html>", "it is not WAV"),
        "playlist.mp3": (playlist.encode(), "it is not WAV"),
        "voice.wav": (encoded(sound, "VOC"), "but Creative Voice. Convert it"),
        "silent.wav": (encoded(sound[:0], "WAV"), ""),
        "flipped.flac": (flac[:9000] + bytes([flac[9000] ^ 1]) + flac[9001:], "flac"),
        "big.wav": (encoded(sound, "WAV", endian="BIG"), "big-endian WAV. Convert it"),
        "nan.wav": (encoded(sound * np.nan, "WAV", subtype="FLOAT"), "NaN"),
    }
    (tmp_path / "audio").mkdir()
    for name, content in (good | {name: x for name, (x, _) in bad.items()}).items():
        (tmp_path / "audio" / name).write_bytes(content)
    recipe = {"audio": ["Mono", step("Resample", rate=RATE), step("RandomCrop", seconds=4)]}
    with pytest.warns(batchbus.SkippedSampleWarning) as caught:
        served = epoch(tmp_path / "audio", recipe, "audio_length")
    news = [str(warning.message) for warning in caught]
    for name, (_, reason) in bad.items():
        assert any(f"/{name}" in each and reason in each for each in news), (name, news)
    for name, length in zip(sorted(good), served["audio_length"], strict=True):
        # A header that lies cannot tell which samples at the end are the encoder's padding.
        assert abs(length - len(sound)) <= 1152 * name.startswith("lies"), name
    assert not store.requests


def muxed(path, sound, codec, gap=0, each_gap=0, rate=RATE):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate, layout="mono")
        for start in range(0, len(sound), 4000):
            frame = av.AudioFrame.from_ndarray(
                sound[start : start + 4000].T.astype("float32"), "flt", "mono"
            )
            frame.rate, frame.pts = rate, start
            for packet in stream.encode(frame):
                delay = gap * (start > len(sound) // 2) + each_gap * (start // 4000)
                packet.pts = packet.dts = packet.pts + delay
                file.mux(packet)
        for packet in stream.encode():
            packet.pts = packet.dts = packet.pts + delay
            file.mux(packet)


def test_time_stamps_that_mislead_change_no_length_and_no_crop(tmp_path):
    sound, folder = hiss(10 * RATE), tmp_path / "audio"
    folder.mkdir()
    muxed(folder / "flac.oga", sound, "flac")
    muxed(tmp_path / "gap.mka", sound, "flac", gap=3 * RATE)
    (tmp_path / "gap.mka").rename(folder / "gap.m4a")
    muxed(tmp_path / "gaps.mka", sound, "flac", each_gap=RATE // 50)
    (tmp_path / "gaps.mka").rename(folder / "gaps.m4a")
    (folder / "chained.ogg").write_bytes(
        encoded(sound[:100_000], "OGG") + encoded(sound[100_000:], "OGG")
    )
    recipe = fields_from("audio", whole=[step("StartCrop", seconds=20)])
    served = epoch(folder, recipe, "whole_length", on_error="fail")
    assert abs(served["whole_length"][0] - len(sound)) < 1000
    assert served["whole_length"][1:].tolist() == [len(sound)] * 3
    middles = epoch(folder, {"audio": [step("CenterCrop", samples=500)]})["audio"]
    for (whole,), length, (middle,) in zip(*served.values(), middles, strict=True):
        np.testing.assert_allclose(middle, whole[(length - 500) // 2 :][:500], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "codec"), [("0.aac", "aac"), ("0.m4a", "aac"), ("0.mka", "aac"), ("0.mka", "libopus")]
)
def test_rounded_or_missing_time_stamps_do_not_make_a_crop_decode_all(tmp_path, name, codec):
    (tmp_path / "audio").mkdir()
    muxed(tmp_path / name, hiss(120 * RATE), codec)
    file = (tmp_path / name).rename(tmp_path / "audio/0.m4a")
    ((crop,), *_) = epoch(link_copies(file, 4), {"audio": [step("CenterCrop", samples=8000)]})[
        "audio"
    ]
    status = only_stream()
    with av.open(file) as opened:
        whole = np.hstack([frame.to_ndarray()[0] for frame in opened.decode()])
    assert status["counters"]["decoded_audio_samples"] < len(whole) / 5 * status["prepared"]
    start = place_of(crop, whole)
    assert start == (len(whole) - 8000) // 2
    assert decibels_apart(crop, whole[start : start + 8000]) > 20


def test_each_container_gives_its_exact_length_and_the_crop_at_that_place(tmp_path):
    rate, folder = 44100, tmp_path / "audio"
    sound, expected = hiss(3 * rate + 123), {}
    for subtype in ("MS_ADPCM", "IMA_ADPCM", "PCM_16"):
        expected[f"{subtype}.wav"] = read(write(folder / f"{subtype}.wav", sound, rate, subtype))
    with (folder / "PCM_16.wav").open("r+b") as file:
        file.seek(28)
        file.write(struct.pack("<I", rate))  # Careless programs get the bytes a second wrong.
    for subtype in ("PCM_16", "ULAW"):
        soundfile.write(folder / f"sphere-{subtype}.WAV", sound, rate, subtype, format="NIST")
        expected[f"sphere-{subtype}.WAV"] = read(folder / f"sphere-{subtype}.WAV")
    names = "aac.m4a alac.m4a aac.mka flac.mka mp3.mka mp2.ts adpcm_yamaha.wav adpcm_ima_qt.mov"
    for name in names.split():
        muxed(tmp_path / name, sound, name.split(".")[0], rate=rate)
        with av.open(tmp_path / name) as opened:
            floats = av.AudioResampler("flt")
            frames = [new for old in opened.decode() for new in floats.resample(old)]
        whole = np.hstack([frame.to_ndarray() for frame in frames]).T
        # PyAV also decodes the encoder's padding, which this container tells from the sound.
        expected[f"{name}.m4a"] = whole[: len(sound)] if name == "aac.m4a" else whole
        (tmp_path / name).rename(folder / f"{name}.m4a")
    files = sorted(expected)
    recipe = {"audio": [step("StartCrop", seconds=4)]}
    lengths = epoch(folder, recipe, "audio_length")["audio_length"]
    assert dict(zip(files, lengths, strict=True)) == {n: len(x) for n, x in expected.items()}
    folder = folder.rename(tmp_path / "again")
    crops = epoch(folder, {"audio": [step("CenterCrop", samples=4000)]})["audio"]
    for name, crop in zip(files, crops, strict=True):
        middle = expected[name][(len(expected[name]) - 4000) // 2 :][:4000]
        # A shift by one sample would give 10 dB. AAC fills some bands with random noise, and
        # libsndfile rounds ADPCM in another way than FFmpeg.
        assert decibels_apart(crop.T, middle) > {"aac": 18, "IMA": 30, "MS_": 30}.get(
            name[:3], 60
        ), name


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_mixed_row_is_as_long_as_the_longer_of_its_two(tmp_path, framework):
    for number, length in enumerate([100, 300, 200, 50]):
        write(tmp_path / f"audio/{number}/0.wav", hiss(length))
    recipe, fields = {"audio": [step("StartCrop", samples=400)]}, ("audio", "audio_length", "label")
    options = {"fields": fields, "framework": framework, "shuffle": False, "mixup": 1}
    with batchbus.load(tmp_path / "audio", recipe, 4, **options) as loader:
        assert next(iter(loader))[1].tolist() == [100, 300, 300, 200]


def test_manifests_shards_parquet_and_urls_give_what_the_folder_gives(store, tmp_path):
    sounds = [encoded(hiss(900 + 100 * number, seed=number), "FLAC") for number in range(6)]
    members = []
    for number, sound in enumerate(sounds):
        (store.folder / f"{number}.flac").write_bytes(sound)
        members += [(f"{number}.flac", sound), (f"{number}.txt", b"say %d" % number)]
    captions = [f"say {number}" for number in range(6)]
    rows = "".join(f"say {number},{number}.flac\n" for number in range(6))
    (store.folder / "all.csv").write_text("txt,clip\n" + rows)
    table = {"audio": [{"bytes": sound, "path": None} for sound in sounds], "txt": captions}
    pyarrow.parquet.write_table(pyarrow.table(table), tmp_path / "all.parquet")
    recipe = {"audio": [step("RandomCrop", samples=1200), step("Gain", db=[-6, 6])]}
    expected = epoch(store.folder, recipe)["audio"]
    sources = [store.folder / "all.csv", f"{store.url}/all.csv", tmp_path / "all.parquet"]
    for source in (*sources, write_tar(tmp_path / "all.tar", members)):
        served = epoch(source, recipe, "txt")
        np.testing.assert_array_equal(served["audio"], expected)
        assert served["txt"].tolist() == captions


def test_a_hugging_face_export_gives_audio_and_labels(data):
    file = data / "formats/parquet/hf_fsdd_audio_test.parquet"
    rows = pyarrow.parquet.read_table(file).to_pylist()
    with batchbus.load(file, {"audio": [step("StartCrop", seconds=3)]}) as loader:
        for (sound, label), row in zip(loader, rows, strict=True):
            expected = read(io.BytesIO(row["audio"]["bytes"]))[:, 0]
            np.testing.assert_array_equal(sound[0, 0, : len(expected)], expected)
            assert label == row["label"]


def test_what_only_the_recordings_tell_is_an_error_with_a_remedy(tmp_path):
    write(tmp_path / "audio/0.wav", hiss(99), 8000)
    write(tmp_path / "audio/1.wav", hiss(99, 2), 16000)
    crop = step("StartCrop", samples=50)
    for recipe, message in [
        (
            {"audio": [crop]},
            r"1.wav has 2 channels at 16000 Hz.* 1 at 8000 Hz. Add Mono and Resample",
        ),
        ({"audio": [crop, step("LowPass", cutoff=5000)]}, "under half the rate of 8000 Hz"),
        (
            "imagenet-train",
            "holds no images. It has recordings: give a recipe with the field audio",
        ),
    ]:
        with pytest.raises(batchbus.Error, match=message):
            list(batchbus.load(tmp_path / "audio", recipe))
