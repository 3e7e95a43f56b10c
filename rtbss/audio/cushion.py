"""How much audio to hold ready for a loudspeaker: more after a dropout, and less again when all is calm."""

_MOST_S = 0.2
_HEADROOM = 2.5
_WORTH_CHANGING = 1.25  # each change of delay unsettles an echo canceller
_SHORTEST_CALM_S, _LONGEST_CALM_S = 30.0, 240.0


class Cushion:
    """Stays at its least until the first dropout. From then on it also heeds the near misses."""

    def __init__(self, least_s: float) -> None:
        self.size_s = self._least_s = least_s
        self._calm_s = _SHORTEST_CALM_S
        self._waited_s = self._worst_s = self._just_now_s = 0.0
        self._was_dry = self._shrunk = False

    def update(self, lateness_s: float, block_s: float, dry: bool) -> float:
        """From how far a block is off its time, and whether the device has run dry, the size to have."""
        began, self._was_dry = dry and not self._was_dry, dry
        if lateness_s > _MOST_S or (dry and not began):
            return self.size_s  # no buffer that anyone would accept covers a long stall
        self._waited_s += block_s
        self._worst_s = max(self._worst_s, lateness_s)
        self._just_now_s = max(
            self._just_now_s - block_s, lateness_s
        )  # a server tells of a dropout afterwards
        if began:
            self._grow(max(self._just_now_s, _WORTH_CHANGING * self.size_s / _HEADROOM))
        elif self.size_s > self._least_s and self._cover(lateness_s) > _WORTH_CHANGING * self.size_s:
            self._grow(lateness_s)
        elif self._waited_s > self._calm_s:
            self._shrink()
        return self.size_s

    def _grow(self, lateness_s: float) -> None:
        if self._shrunk:  # that was too soon
            self._calm_s = min(4 * self._calm_s, _LONGEST_CALM_S)
        self.size_s = self._cover(lateness_s)
        self._waited_s, self._worst_s, self._shrunk = 0.0, 0.0, False

    def _shrink(self) -> None:
        needed_s = self._cover(self._worst_s)
        if self.size_s == self._least_s:
            self._calm_s = max(self._calm_s / 2, _SHORTEST_CALM_S)
        elif self._worst_s < self._least_s / _WORTH_CHANGING:
            self.size_s, self._shrunk = self._least_s, True
        elif _WORTH_CHANGING * needed_s < self.size_s:
            self.size_s, self._shrunk = needed_s, True
        self._waited_s = self._worst_s = 0.0

    def _cover(self, lateness_s: float) -> float:
        return max(self._least_s, min(_HEADROOM * lateness_s, _MOST_S))
