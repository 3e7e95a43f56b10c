"""The spectra that the learner remembers, and which of them it forgets."""

import numpy as np
from scipy import fft

from rtbss.algebra import lanes
from rtbss.algebra.lanes import COMPLEX, WIDTH
from rtbss.jit import kernel
from rtbss.separators.room.options import Grid

QUIET, BACKGROUND = -1, -2
"""The owners of frames in which nobody speaks, and in which the background outweighs each talker."""
_QUIET_SHARE = 0.1
_FLOOR_S = 8
_ABOVE_FLOOR = 4
_BELOW_SPEECH = 1e-3  # or the small noises of a long pause would push the talkers out
_SILENCE = 1e-12
_BANG, _RINGING = 0.5, 0.1  # the share of bands that are louder than ever
_BANG_S, _BANG_AFTER_S = 1, 3


class Memory:
    """Spectra of the usable channels in numbered slots, each owned by the source that fills it most."""

    def __init__(self, grid: Grid, channels: list[int], seconds: float) -> None:
        self.grid, self.channels = grid, channels
        self.capacity = grid.hops(seconds)
        self.spectra = lanes.zeros((grid.bands, self.capacity, len(channels)), COMPLEX)
        self.scale = np.ones(len(channels), np.float32)
        """What each channel's spectra have been multiplied by."""
        self.slots = np.zeros(0, np.intp)
        """The slots in use, oldest first."""
        self.times = np.zeros(self.capacity, int)
        self.owners = np.zeros(self.capacity, int)
        self.now = 0
        self._window = np.sin(np.pi * np.arange(grid.size, dtype=np.float32) / grid.size) ** 2
        self._powers = np.zeros((self.capacity, grid.speech.stop - grid.speech.start))
        self._recent = self._powers[:0]
        self._banging = 0

    @property
    def speech(self) -> np.ndarray:
        return self.slots[self.owners[self.slots] != QUIET]

    def hear(self, audio: np.ndarray, count: int) -> np.ndarray:
        """Remember the frames that end in the last `count` of (channels, samples); returns their slots."""
        began, (_, length) = self.now, audio.shape
        for end in range(length - count + self.grid.hop, length + 1, self.grid.hop):
            self.now += 1
            frame = audio[self.channels, end - self.grid.size : end]
            if frame[:, :WIDTH].any() and frame.max() > _SILENCE:  # where sound is switched on, it clicks
                spectrum = fft.rfft(frame * self._window, norm="ortho")
                powers = _band_powers(spectrum, self.grid.speech.stop)[self.grid.speech]
                if not self._is_bang(powers):
                    self._powers[self.add(spectrum, QUIET if self._is_quiet(powers) else 0)] = powers
        return self.slots[self.times[self.slots] > began]

    def add(self, spectrum: np.ndarray, owner: int) -> int:
        """Remember one (channels, bins) spectrum; returns its slot."""
        slot = self._vacancy(owner)
        _store(spectrum, self.scale, self.spectra, slot)
        self.times[slot], self.owners[slot], self._powers[slot] = self.now, owner, 0
        self.slots = np.append(self.slots[self.slots != slot], slot)
        return slot

    def latest(self, seconds: float) -> np.ndarray:
        return self.slots[self.times[self.slots] > self.now - self.grid.hops(seconds)]

    def keep(self, slots: np.ndarray) -> None:
        self.slots = self.slots[np.isin(self.slots, slots)]

    def keep_channels(self, channels: list[int]) -> None:
        columns = [self.channels.index(channel) for channel in channels]
        spectra = lanes.zeros((*self.spectra.shape[:2], len(channels)), COMPLEX)
        self.spectra = np.take(self.spectra, columns, axis=2, out=spectra)
        self.channels, self.scale = channels, self.scale[columns]

    def equalise(self) -> None:
        """Bring every channel to one level, so that neither the volume nor a microphone's gain matters."""
        samples = self.spectra.view(np.float32).reshape(*self.spectra.shape, -1)
        speech = samples[self.grid.speech][::4, self.slots]
        power = np.einsum("btml,btml->bm", speech, speech).astype(float) + 1e-36
        gains = np.exp(-0.5 * np.log(power / len(self.slots)).mean(0)).astype(np.float32)
        samples[:, : self.slots.max() + 1] *= gains[:, None]
        self.scale = self.scale * gains

    def _is_bang(self, powers: np.ndarray) -> bool:
        """A slammed door would outweigh many seconds of speech. A sound that goes on is no bang."""
        heard = self._powers[self.speech]
        records = np.mean(powers > heard.max(0, initial=0))
        if heard.any(1).sum() < self.grid.hops(_BANG_AFTER_S) or records < (
            _RINGING if self._banging else _BANG
        ):
            self._banging = 0
            return False
        if not self._banging:
            self.slots = self.slots[:-1]  # that frame caught its beginning
        self._banging += 1
        return self._banging <= self.grid.hops(_BANG_S)

    def _is_quiet(self, powers: np.ndarray) -> bool:
        self._recent = np.vstack([self._recent[-self.grid.hops(_FLOOR_S) :], powers])
        floor = np.sort(self._recent, axis=0)[len(self._recent) // 10]
        speech = np.sort(self._powers.sum(1)[self.speech])
        faint = len(speech) > 0 and powers.sum() < _BELOW_SPEECH * speech[len(speech) // 2]
        return bool(faint or np.mean(powers / floor) < _ABOVE_FLOOR)

    def _vacancy(self, owner: int) -> int:
        """Pauses have a small quota, and a monologue pushes out no other talker's frames."""
        owners = self.owners[self.slots]
        if owner == QUIET and np.count_nonzero(owners == QUIET) >= _QUIET_SHARE * self.capacity:
            return self.slots[owners == QUIET][0]
        if len(self.slots) < self.capacity:
            return int(np.bincount(self.slots, minlength=self.capacity).argmin())
        fullest = np.bincount(owners[owners >= 0], minlength=1).argmax()
        return self.slots[(owners == fullest) | (owners < 0)][0]


@kernel
def _band_powers(spectrum: np.ndarray, bands: int) -> np.ndarray:
    powers = np.full(bands, 1e-36)
    for channel in range(len(spectrum)):
        for f in range(bands * WIDTH):
            powers[f // WIDTH] += spectrum[channel, f].real ** 2 + spectrum[channel, f].imag ** 2
    return powers


@kernel
def _store(spectrum: np.ndarray, scale: np.ndarray, spectra: np.ndarray, slot: int) -> None:
    top = spectrum.shape[1] - 1
    for band in range(len(spectra)):
        for channel in range(len(spectrum)):
            cell = spectra[band, slot, channel]
            for lane in range(WIDTH):
                value = spectrum[channel, min(band * WIDTH + lane, top)]
                cell.re[lane], cell.im[lane] = value.real * scale[channel], value.imag * scale[channel]
