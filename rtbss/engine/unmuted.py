"""When one person could be heard. A turn is told only after its end, and a mute may come at any moment."""

import math


class Unmuted:
    """
    >>> unmuted = Unmuted(muted=False)
    >>> unmuted.note(True, 2)
    >>> unmuted.note(False, 3)
    >>> unmuted.parts(1, 5)
    [(1, 2), (3, 5)]
    """

    def __init__(self, muted: bool) -> None:
        self._edges = [] if muted else [-math.inf]  # an unmuting, a muting, and so on

    def note(self, muted: bool, time_s: float) -> None:
        if muted == len(self._edges) % 2:
            self._edges.append(time_s)

    def parts(self, start_s: float, end_s: float) -> list[tuple[float, float]]:
        """Of their next turn. What lies before its end is forgotten."""
        spans = list(zip(self._edges[::2], [*self._edges[1::2], math.inf], strict=False))
        del self._edges[: 2 * sum(until <= end_s for _, until in spans)]
        parts = ((max(start_s, since), min(end_s, until)) for since, until in spans)
        return [(start, end) for start, end in parts if end > start]
