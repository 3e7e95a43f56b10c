"""A picture of a whole recording, gathered block by block in bounded memory."""

import struct
import zlib

import numpy as np

TOP_HZ = 4000
_FRAME_S = 0.032
_MOST_COLUMNS = 2048
_RANGE_DB = 55
_COLOURS = np.array([(10, 12, 28), (48, 22, 96), (160, 44, 112), (244, 128, 62), (253, 246, 190)])


class Spectrograms:
    """One for each channel. Whenever they grow too wide, neighbouring columns merge."""

    def __init__(self, samplerate: int, channels: int) -> None:
        self._hop = round(_FRAME_S * samplerate / 2)
        self._window = np.hanning(2 * self._hop).astype(np.float32)
        self._waiting = np.zeros((self._hop // 2, channels), np.float32)
        self._power = np.zeros((_MOST_COLUMNS, channels, round(TOP_HZ * _FRAME_S)))
        self._frames, self._frames_per_column = 0, 1

    def write(self, block: np.ndarray) -> None:
        audio = np.concatenate([self._waiting, block])
        count = max(0, len(audio) // self._hop - 1)
        self._waiting = audio[count * self._hop :]
        if not count:
            return
        frames = np.lib.stride_tricks.sliding_window_view(audio, len(self._window), axis=0)[:: self._hop]
        power = np.abs(np.fft.rfft(frames * self._window)[..., 1 : self._power.shape[2] + 1]) ** 2
        while self._frames + count > _MOST_COLUMNS * self._frames_per_column:
            merged = self._power[::2] + self._power[1::2]
            self._power = np.concatenate([merged, np.zeros_like(merged)])
            self._frames_per_column *= 2
        for frame, spectrum in enumerate(power, self._frames):
            self._power[frame // self._frames_per_column] += spectrum
        self._frames += count

    def pictures(self) -> list[bytes]:
        """A PNG for each channel, all on one scale, so that a quiet output looks quiet."""
        power = self._power[: max(1, -(-self._frames // self._frames_per_column))]
        decibels = 10 * np.log10(power / (np.quantile(power, 0.999) or 1) + 1e-12)
        shades = (255 * np.clip(1 + decibels / _RANGE_DB, 0, 1)).astype(np.uint8)
        return [_png(picture[::-1]) for picture in shades.transpose(1, 2, 0)]


def _png(shades: np.ndarray) -> bytes:
    stops = np.linspace(0, 255, len(_COLOURS))
    palette = np.stack([np.interp(range(256), stops, colour) for colour in _COLOURS.T], axis=1)
    chunks = {
        b"IHDR": struct.pack(">2I5B", *shades.shape[::-1], 8, 3, 0, 0, 0),  # 8 bits, with a palette
        b"PLTE": palette.astype(np.uint8).tobytes(),
        b"IDAT": zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),  # each row starts "unfiltered"
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
