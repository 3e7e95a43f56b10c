"""Samples as little-endian bytes."""

import io

import numpy as np
import soundfile

SUBTYPES = {"s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT"}
"""Our names for sample formats, and libsndfile's."""
WIDTHS = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}


def width(format: str) -> int:
    """Bytes per sample."""
    return WIDTHS[SUBTYPES[format]]


def count_clipped(block: np.ndarray, format: str) -> int:
    """How many samples `format` cannot hold."""
    return 0 if format == "f32" else int(np.count_nonzero(np.abs(block) > 1))


def encode(block: np.ndarray, format: str) -> bytes:
    """Integer formats saturate; they never wrap."""
    if format == "f32":
        return block.astype("<f4", copy=False).tobytes()
    data = io.BytesIO()
    soundfile.write(data, block.reshape(-1), 1, SUBTYPES[format], "LITTLE", "RAW")
    return data.getvalue()


def decode(data: bytes, channels: int, subtype: str, endian: str = "little") -> np.ndarray:
    samples, _ = soundfile.read(
        io.BytesIO(data),
        dtype="float32",
        samplerate=1,
        channels=1,
        format="RAW",
        subtype=subtype,
        endian=endian.upper(),
    )
    return samples.reshape(-1, channels)
