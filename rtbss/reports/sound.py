"""One track of a report, compressed into a nameless file as it comes.

It is MP3 at a constant bit rate: every browser plays that, and finds any moment in it by arithmetic.
"""

from base64 import b64encode
from collections.abc import Iterator
from tempfile import TemporaryFile

import numpy as np
import soundfile
from samplerate import Resampler

# Sample rate and kbit/s. With fewer bits, a frame is too small for the tag that trims the encoder's delay.
_NARROW, _WIDE = (16_000, 48), (24_000, 64)
_MOST_KBIT, _LEAST_KBIT = 160, 8  # what libsndfile's compression levels 0 and 1 mean at these rates


class Sound:
    def __init__(self, samplerate: int) -> None:
        rate, kbit = _NARROW if samplerate <= _NARROW[0] else _WIDE
        self._ratio, self._resampler = rate / samplerate, Resampler("sinc_fastest")
        self._file = TemporaryFile()  # noqa: SIM115 (`base64` closes it)
        self._encoder = soundfile.SoundFile(
            self._file.fileno(),
            "w",
            rate,
            1,
            format="MP3",
            closefd=False,
            bitrate_mode="CONSTANT",
            compression_level=(_MOST_KBIT - kbit) / (_MOST_KBIT - _LEAST_KBIT),
        )

    def write(self, samples: np.ndarray) -> None:
        self._encoder.write(samples if self._ratio == 1 else self._resampler.process(samples, self._ratio))

    def base64(self) -> Iterator[str]:
        self._encoder.close()
        with self._file:
            self._file.seek(0)
            while data := self._file.read(3 << 18):  # a multiple of 3, so that the pieces join
                yield b64encode(data).decode()
