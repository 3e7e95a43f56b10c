"""Some arrays add a processed mix to their microphones. It gives itself away by coming late."""

import numpy as np

from rtbss.separators.health.levels import READINGS

_LATE_S = 0.03  # sound crosses no array so slowly
_PERIODS = 12  # of speech, in which to find out


class Latecomers:
    def __init__(self, channels: int, reading_s: float) -> None:
        self.found: dict[int, str] = {}
        self._reading_s = reading_s
        self._agreement = np.zeros((channels, READINGS + 1), np.complex64)
        self.periods_left = _PERIODS

    def hear(self, readings: np.ndarray, working: np.ndarray) -> None:
        """Take in a period of speech on three or more `working` channels: it takes a majority to tell."""
        self.periods_left -= 1
        phases = np.fft.rfft(readings[working], 2 * READINGS, norm="ortho")
        phases /= abs(phases) + 1e-30
        self._agreement[working] += phases * (phases.sum(0) - phases).conj()
        correlations = abs(np.fft.irfft(self._agreement, norm="ortho"))
        lags = correlations.argmax(1)
        near = round(_LATE_S / self._reading_s)
        rivals = np.maximum(correlations[:, :near].max(1), correlations[:, -near:].max(1))
        late = (correlations.max(1) > 2.5 * rivals) & (lags < READINGS)
        for channel in np.flatnonzero(late).tolist():
            self.found[channel] = f"{1000 * lags[channel] * self._reading_s:.0f} ms behind the microphones"
