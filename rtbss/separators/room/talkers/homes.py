"""Whether a microphone is one person's own, as at a podcaster's table or in a recorded call."""

import numpy as np

_OWN_DB, _OWN_LEAD_S = 5, 0.001  # a head shades an ear as much, but delays it less
_ONLY_DB = 15


def own_microphone(
    direct: np.ndarray, reverberant: np.ndarray, arrivals: np.ndarray, channels: list[int], before: int | None
) -> int | None:
    """The one that is clearly nearest and loudest, or that alone hears them. In doubt, the one `before`."""
    if len(channels) < 2:
        return before
    # Unequal gains show in the reverberation too, but so does the person's own voice: halve the difference.
    decibels = 10 * np.log10((direct[channels] + 1e-20) / (reverberant[channels] + 1) ** 0.5)
    *rest, second, best = decibels.argsort()
    margin, times = decibels[best] - decibels[second], arrivals[channels]
    if margin > _ONLY_DB or (margin > _OWN_DB and times[[*rest, second]].min() - times[best] > _OWN_LEAD_S):
        return channels[best]
    return before if margin > _OWN_DB / 2 else None
