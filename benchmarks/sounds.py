"""The usual Python routes to the log-mel spectrogram of a random crop of a FLAC file."""

import importlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset

SECONDS, RATE, FFT, HOP, BANDS = 3, 22050, 1024, 256, 80
ROUTES = (
    "soundfile, soxr, torchaudio",
    "soundfile, torchaudio",
    "soundfile, librosa",
    "torchcodec, torchaudio",
)


class Spectrograms(Dataset[tuple[torch.Tensor, int]]):
    """Each route reads only the crop, and keeps whatever it can between files."""

    def __init__(self, folder: Path, route: str) -> None:
        self._files = sorted(map(str, folder.rglob("*.flac")))
        self._route = route
        self._modules = {name: importlib.import_module(name) for name in route.split(", ")}
        self._resamplers: dict[int, Callable[[torch.Tensor], torch.Tensor]] = {}
        if "librosa" in route:
            self._bank = self._modules["librosa"].filters.mel(sr=RATE, n_fft=FFT, n_mels=BANDS)
        else:
            self._mel = self._modules["torchaudio"].transforms.MelSpectrogram(
                RATE, FFT, hop_length=HOP, n_mels=BANDS, norm="slaney", mel_scale="slaney"
            )

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        read = self._by_torchcodec if "torchcodec" in self._route else self._by_soundfile
        sound = read(self._files[number])
        sound = torch.nn.functional.pad(sound, (0, SECONDS * RATE - len(sound)))
        if "librosa" in self._route:
            spectrum = self._modules["librosa"].stft(sound.numpy(), n_fft=FFT, hop_length=HOP)
            power = torch.from_numpy(self._bank @ (spectrum.real**2 + spectrum.imag**2))
        else:
            power = self._mel(sound)
        return power.clamp_(min=1e-10).log10_().mul_(10).contiguous(), 0

    def _by_torchcodec(self, path: str) -> Any:
        decoder = self._modules["torchcodec"].decoders.AudioDecoder(
            path, sample_rate=RATE, num_channels=1
        )
        start = random.uniform(0, max(0, decoder.metadata.duration_seconds - SECONDS))
        return decoder.get_samples_played_in_range(start, start + SECONDS).data[0]

    def _by_soundfile(self, path: str) -> Any:
        with self._modules["soundfile"].SoundFile(path) as file:
            rate = file.samplerate
            file.seek(random.randint(0, max(0, file.frames - SECONDS * rate)))
            sound = file.read(SECONDS * rate, "float32")
        sound = sound.mean(1) if sound.ndim > 1 else sound
        if "soxr" in self._route:
            return torch.from_numpy(self._modules["soxr"].resample(sound, rate, RATE))
        if "librosa" in self._route:
            return torch.from_numpy(
                self._modules["librosa"].resample(sound, orig_sr=rate, target_sr=RATE)
            )
        if rate not in self._resamplers:
            self._resamplers[rate] = self._modules["torchaudio"].transforms.Resample(rate, RATE)
        return self._resamplers[rate](torch.from_numpy(sound))
