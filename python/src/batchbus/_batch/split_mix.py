"""The random numbers of Java's SampleRandom (SplitMix64), so that both clients draw alike."""

import math

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1


def _hash(key: int, value: int) -> int:
    z = key + (value + 1) * _GOLDEN_GAMMA & _MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
    return z ^ z >> 31


class SplitMix:
    def __init__(self, state: int) -> None:
        self._state = state
        self._spare_normal: float | None = None

    @classmethod
    def of(cls, seed: int, epoch: int, batch: int) -> "SplitMix":
        return cls(_hash(_hash(_hash(0, seed), epoch), batch))

    def _next(self) -> int:
        self._state += _GOLDEN_GAMMA
        return _hash(self._state, 0)

    def up_to(self, most: int) -> int:
        """Return a whole number from 0 to most, both included."""
        return self._next() * (most + 1) >> 64

    def _uniform(self) -> float:
        return (self._next() >> 11) * 2**-53

    def _normal(self) -> float:
        """Draw by Marsaglia's polar method."""
        if (spare := self._spare_normal) is not None:
            self._spare_normal = None
            return spare
        while True:
            x, y = 2 * self._uniform() - 1, 2 * self._uniform() - 1
            if 0 < (square := x * x + y * y) < 1:
                scale = math.sqrt(-2 * math.log(square) / square)
                self._spare_normal = y * scale
                return x * scale

    def _log_of_gamma(self, alpha: float) -> float:
        """Draw by Marsaglia and Tsang's method. A small alpha's own draws would underflow."""
        d = alpha + 1 - 1 / 3
        while True:
            x = self._normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(1 - self._uniform()) < x * x / 2 + d - d * v + d * math.log(v):
                return math.log(d * v) + math.log(1 - self._uniform()) / alpha

    def beta(self, alpha: float) -> float:
        own = self._log_of_gamma(alpha)
        return 1 / (1 + math.exp(min(self._log_of_gamma(alpha) - own, 700)))  # Or it overflows.
