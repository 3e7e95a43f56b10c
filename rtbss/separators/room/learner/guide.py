"""The kernel that puts a frame into the memory's slot, and works out each source's power in its bands."""

import numpy as np

from rtbss.algebra.lane_matrices import TINY, inner, norm2
from rtbss.algebra.lanes import WIDTH, abs2, complex_matrix, complex_of, lanes, real, sqrt, total
from rtbss.jit import kernel, step

_AIM, _FURTHEST = 10, 1.5


@kernel
def store(
    spectrum: np.ndarray,
    loudness: np.ndarray,
    gain: float,
    enrolled: int,
    signatures: np.ndarray,
    rows: np.ndarray,
    heard: np.ndarray,
    bins: np.ndarray,
    deep: int,
    spectra: np.ndarray,
    guide: np.ndarray,
    slot: int,
) -> None:
    """People share a band's own power as they share the `loudness` of its more blurred short bin.

    Only the first `enrolled` rows were ever anybody's. Those who are known are in `rows`, have bass
    `signatures`, and may have been `heard` in this frame. The background is steady, but in the `deep` bands
    it follows whatever is there, such as a bass line.
    """
    top, people = spectrum.shape[1] - 1, len(loudness) - 1
    found = told = TINY
    for band in range(len(spectra)):
        for channel in range(len(spectrum)):
            cell = spectra[band, slot, channel]
            for lane in range(WIDTH):
                value = spectrum[channel, min(band * WIDTH + lane, top)]
                cell.re[lane], cell.im[lane] = value.real * gain, value.imag * gain
        power, everyone = total(norm2(lanes(spectra)[band], slot)), TINY
        for row in range(people + 1):
            everyone += loudness[row, bins[band]]
        for row in range(enrolled):
            guide[band, row, slot] = loudness[row, bins[band]] / everyone * power
        found, told = found + power * (band > 0), told + everyone * (band > 0)
    for band in range(len(spectra)):
        guide[band, people, slot] = loudness[people, bins[band]] / told * found
    for band in range(1, deep):
        guide[band, people, slot] += total(norm2(lanes(spectra)[band], slot))
    if len(rows) > 1:
        _aim(signatures, rows, heard, bins, spectra, guide, slot)


@step
def _aim(
    signatures: np.ndarray,
    rows: np.ndarray,
    heard: np.ndarray,
    bins: np.ndarray,
    spectra: np.ndarray,
    guide: np.ndarray,
    slot: int,
) -> None:
    """Move the bass's guide towards whom it points at. Short frames are too blurred to show that.

    Below hearing nothing moves with the voice, so there it goes by direction alone.
    """
    own, parts = complex_matrix(len(rows), spectra.shape[2]), np.empty(len(rows))
    for band, lane in enumerate(bins):
        if lane >= WIDTH:
            return
        x, apart, nearest = lanes(spectra)[band], 1e-6, 0.0
        for k, row in enumerate(rows):
            for m in range(own.shape[1]):
                own[k, m] = complex_of(signatures[row, m].re[lane], signatures[row, m].im[lane])
            length = sqrt(norm2(own, k))
            for m in range(own.shape[1]):
                own[k, m] /= length
            for j in range(k):
                unlike = total(real(1) - abs2(inner(own, k, own, j))) / WIDTH
                apart += max(0, unlike) * 2 / (len(rows) * (len(rows) - 1))
            parts[k] = total(abs2(inner(own, k, x, slot))) / total(norm2(x, slot))
            nearest = max(nearest, parts[k])
        told, aimed = 0.0, TINY
        for k, row in enumerate(rows):
            before = guide[band, row, slot] * (heard[row] + 1e-9) if band else 1.0
            parts[k] = before * np.exp(-_AIM * min((nearest - parts[k]) / apart, _FURTHEST))
            told, aimed = told + guide[band, row, slot], aimed + parts[k]
        for k, row in enumerate(rows):
            guide[band, row, slot] = parts[k] / aimed * told
