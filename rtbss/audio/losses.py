"""How much input went missing. A device never says, but the clock does."""

import math

_WINDOW_S, _FEWEST_LOOKS = 0.25, 8
_LEAST_LOSS_S = 0.008  # the fastest drift that we accept makes a third of this in two windows
_CATCHING_UP_S = 0.002


class LossClock:
    """Audio may be seen late, but never early. So the earliest sight of it tells when frame 0 came.

    That moment creeps as the clocks drift, and steps when input is lost.
    """

    def __init__(self, now: float) -> None:
        self._epoch = self._window_began = now
        self._earliest = self._before = math.inf
        self._looks, self._steady = 0, False

    def see(self, now: float, audio_s: float) -> float:
        """From how much audio has come by now, the seconds that were lost with no word from the driver."""
        self._earliest = min(self._earliest, now - audio_s)
        self._looks += 1
        if self._looks == 1:
            self._window_began = now
        if not self._steady or now - audio_s < self._epoch:
            self._epoch = self._earliest
        if now - self._window_began < _WINDOW_S or self._looks < _FEWEST_LOOKS:
            return 0.0
        earliest, before = self._earliest, self._before
        self._earliest, self._before, self._looks = math.inf, earliest, 0
        # A backlog gains on the clock, and an overloaded machine falls behind it. Lost time does neither.
        level = abs(earliest - before) < _CATCHING_UP_S
        self._steady |= level
        if earliest - self._epoch < _LEAST_LOSS_S:
            self._epoch = earliest
        elif level:
            self._before = self._epoch
            return earliest - self._epoch
        return 0.0

    def behind(self, now: float, audio_s: float) -> float:
        """The seconds that are missing, when a loss is known of."""
        self._earliest, self._before, self._looks = math.inf, math.inf, 0
        return max(0.0, now - audio_s - self._epoch)

    def restart(self) -> None:
        """Another stream begins, whose frames take their own time to come."""
        self._steady = False
