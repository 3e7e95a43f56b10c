"""Notices a result that is merely late or early, which would otherwise score like noise."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

LONGEST_S = 1
_CLEAR = 0.3  # the share of an output that a source must explain
_FAINT = 1e-3  # of the loudest source


def common_delay(truth: np.ndarray, talkers: np.ndarray, samplerate: int) -> int:
    """By how many frames the outputs lag the true sources: 0 unless every source fits better so.

    >>> truth = np.random.default_rng(0).standard_normal((8000, 2))
    >>> common_delay(truth, np.roll(truth[:, ::-1], 64, axis=0), 8000)
    64
    """
    most = min(LONGEST_S * samplerate, len(truth) // 2)
    size, lags = next_fast_len(len(truth) + most, real=True), np.arange(-most, most + 1)
    powers = np.square(truth, dtype=float).sum(0)
    sources, outputs = (
        _spectra(audio, size) for audio in (truth[:, powers > _FAINT * powers.max()], talkers)
    )
    fits = np.array([np.square(irfft(outputs * source.conj(), size)[:, lags]).max(0) for source in sources])
    if not len(fits):
        return 0
    best = fits.sum(0).argmax()
    return int(lags[best]) if (fits[:, best] > fits[:, most]).all() and fits[:, best].mean() > _CLEAR else 0


def _spectra(audio: np.ndarray, size: int) -> np.ndarray:
    norms = np.sqrt(np.square(audio, dtype=float).sum(0))
    return rfft((audio / np.where(norms > 0, norms, 1)).T.astype(np.float32), size)
