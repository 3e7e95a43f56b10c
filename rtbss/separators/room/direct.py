"""The direct sound, which reaches each pair of microphones with one delay whatever the frequency."""

import numpy as np
from scipy import fft

from rtbss.algebra.lanes import WIDTH

_PADDING = 4


def pair_products(signatures: np.ndarray) -> np.ndarray:
    """(bands, talkers, pairs of microphones) from (talkers, microphones, bins)."""
    talkers, microphones, _ = signatures.shape
    vectors = signatures.reshape(talkers, microphones, -1, WIDTH).transpose(2, 0, 1, 3)
    first, second = np.triu_indices(microphones, 1)
    return (vectors @ vectors.conj().swapaxes(2, 3))[:, :, first, second] / WIDTH


def direct_sound(products: np.ndarray, bands: int) -> np.ndarray:
    """The strongest pure delay in each of (bands, talkers, pairs), continued over `bands` bands."""
    size = fft.next_fast_len(_PADDING * bands)
    responses = fft.fft(products, size, axis=0)
    delays = abs(responses).argmax(0)
    strengths = np.take_along_axis(responses, delays[None], 0) / len(products)
    turns = np.exp(2j * np.pi * np.arange(size) / size).astype(np.complex64)
    return strengths * turns[np.arange(bands)[:, None, None] * delays % size]
