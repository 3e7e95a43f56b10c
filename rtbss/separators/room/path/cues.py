"""What the tracker has to say to each output's band gains, step by step."""

import numpy as np

from rtbss.algebra.lane_functions import clip, log
from rtbss.algebra.lane_matrices import TINY
from rtbss.algebra.lanes import WIDTH, lanes, maximum, real, real_matrix, zeros
from rtbss.jit import brief_kernel
from rtbss.separators.room.grid import Grid
from rtbss.separators.room.path.bands import BANDS, Bank, banded
from rtbss.separators.room.talkers.evidence import CHANCE, COSINE, COUNT, PART, SHARE
from rtbss.separators.room.talkers.onsets import ABOVE_FLOOR
from rtbss.separators.room.talkers.seats import Seats
from rtbss.separators.room.talkers.track import INCESSANT, State
from rtbss.separators.room.talkers.tracker import Tracker

IN_BANDS = 9
CUES = IN_BANDS + 1
"""Rows of BANDS numbers. The last holds what is the same for all bands, of which the first are `OVERALL`."""
THEIRS, MINE = 0, 2
"""The rows with the chances, times 2, that the direct sound is another person's or the holder's."""
OVERALL = 15
AWAKE, LEAST = OVERALL, OVERALL + 1
"""Not for the network: whether the output works at all, and its least gain. The network hesitates over a
newcomer, but on a lone output in a quiet room, any sound that begins may be a command."""
_STEADY = 7  # of the overall cues are set at each review
_VIGIL = 60  # steps for which an output stays awake after a sign of its talker
_SIGN_SHARE, _SIGN_BINS = 0.15, 3
_SOUGHT, _NEW, _ONSET_BINS, _RINGING = 0.3, 20, 12, 0.85


class Cues:
    """An output that has no sign of anybody sleeps, and costs nothing."""

    def __init__(self, grid: Grid, outputs: int) -> None:
        self._bank, self._vigils = Bank.of(grid), np.zeros(outputs, np.int32)
        self._former = zeros((2, BANDS))
        """The last step's power, and how clearly a sound has lately begun."""
        self._rows = np.full(outputs, -1)
        self._steady, self._strangers = np.zeros((outputs, _STEADY + 1), np.float32), np.zeros(0, np.intp)

    def review(self, tracker: Tracker, seats: Seats, learned_s: list[float]) -> None:
        """`learned_s` is how much speech each output's filter has heard."""
        speaking = sum(person.state is State.SPEAKING for person in tracker.people)
        latest = max(tracker.people, key=lambda person: person.heard_at, default=None)
        overall, vacant = (1 / tracker.microphones, len(tracker.people) ** 0.5 / 2), seats.vacant
        strangers = seats.awaited(tracker.people) + [each for each in tracker.candidates if not each.familiar]
        self._strangers = np.array([track.row for track in strangers], np.intp)
        yielding = seats.yielding and any(
            each.lately(tracker.now) or each.share > _SIGN_SHARE for each in strangers
        )
        quiet = not tracker.onsets.echo and all(person.busy < INCESSANT for person in tracker.people)
        lone = len(seats.holders) == 1 and quiet
        sought = lone and any(each.share > _SOUGHT for each in tracker.candidates)
        for k, holder in enumerate(seats.places):
            speaks = bool(holder and holder.state is State.SPEAKING)
            self._rows[k] = holder.row if holder else -1
            learned = learned_s[k] / (learned_s[k] + 4)
            others = speaking > speaks
            new = k == vacant or (holder is not None and (sought or holder.heard < _NEW))
            eager = lone and new and not others
            self._steady[k] = k == vacant, speaks, speaks and yielding, others, learned, *overall, eager
            if holder is latest and (holder or k == vacant):
                self._vigils[k] = _VIGIL

    def read(self, tracker: Tracker, steps: int) -> np.ndarray:
        """(steps, outputs, CUES, BANDS) for the steps that the tracker has just heard."""
        cues, onsets = np.zeros((steps, len(self._rows), CUES, BANDS), np.float32), tracker.onsets
        if not steps:
            return cues
        heard = onsets.power, onsets.floor, onsets.rising, tracker.bins, tracker.tallies
        cast = tracker.rows, self._strangers, self._rows, self._steady
        _read(*self._bank, *heard, *cast, self._vigils, self._former, cues)
        return cues


@brief_kernel
def _read(
    weights: np.ndarray,
    spans: np.ndarray,
    power: np.ndarray,
    floor: np.ndarray,
    rising: np.ndarray,
    bins: np.ndarray,
    tallies: np.ndarray,
    people: np.ndarray,
    strangers: np.ndarray,
    rows: np.ndarray,
    steady: np.ndarray,
    vigils: np.ndarray,
    former: np.ndarray,
    cues: np.ndarray,
) -> None:
    bank, count = Bank(weights, spans), power.shape[1] // WIDTH
    products, common = real_matrix(5, count), np.empty((4, BANDS), np.float32)
    for t in range(len(cues)):
        p, tally, up = lanes(power)[t], tallies[t], rising[t].sum()
        chance, cosine, part = lanes(bins)[t, CHANCE], lanes(bins)[t, COSINE], lanes(bins)[t, PART]
        stranger = known = np.float32(0)
        for row in strangers:
            stranger = max(stranger, tally[row, COUNT])
        for row in people:
            known += tally[row, COUNT]
        former[1] = max(_RINGING * former[1, 0], (up / _ONSET_BINS) ** 2 * (up > _SIGN_BINS))
        for lane in range(count):
            strange = real(0)
            for row in strangers:
                strange = maximum(strange, chance[row, lane])
            products[0, lane], products[1, lane] = p[lane] + TINY, lanes(floor)[t, lane]
            products[2, lane], products[3, lane] = p[lane] * lanes(rising)[t, lane], p[lane] * strange
        banded(bank, products[:4], common)
        least = min(1, former[1, 0]) * max(0, 1 - ABOVE_FLOOR * common[1].sum() / common[0].sum())
        for k, own in enumerate(rows):
            mine, share = (
                (tally[own, COUNT], tally[own, SHARE]) if own >= 0 else (np.float32(0), np.float32(0))
            )
            sign = max(mine, steady[k, 0] * max(stranger, up - known - 0.4 * up))
            vigils[k] = _VIGIL if sign > max(_SIGN_BINS, _SIGN_SHARE * up) else max(0, vigils[k] - 1)
            overall = cues[t, k, IN_BANDS]
            overall[AWAKE], overall[LEAST] = vigils[k] > 0, steady[k, _STEADY] * least
            if not vigils[k]:
                continue
            for lane in range(count):
                theirs = nearest = real(0)
                for row in people:
                    if row != own:
                        theirs, nearest = theirs + chance[row, lane], maximum(nearest, cosine[row, lane])
                products[0, lane], products[1, lane] = p[lane] * theirs, p[lane] * nearest
                products[2, lane] = p[lane] * chance[own, lane] if own >= 0 else real(0)
                products[3, lane] = p[lane] * cosine[own, lane] if own >= 0 else real(0)
                products[4, lane] = p[lane] * part[own, lane] if own >= 0 else real(0)
            banded(bank, products, cues[t, k])
            cue, whole = lanes(cues)[t, k], lanes(common)
            for half in range(cue.shape[1]):
                level = whole[0, half] + TINY
                for i in range(5):
                    cue[i, half] *= 2 / level
                cue[5, half], cue[6, half] = 2 * whole[2, half] / level, 2 * whole[3, half] / level
                cue[7, half] = clip(log(level / (whole[1, half] + TINY)), -1, 10) / 4
                cue[8, half] = clip(log(level / (lanes(former)[0, half] + TINY)), -3, 3)
            for i in range(_STEADY):
                overall[i] = steady[k, i]
            for i, bins_ in enumerate((mine, known - mine, stranger)):
                overall[_STEADY + 2 * i], overall[_STEADY + 2 * i + 1] = (
                    2 * bins_ / (up + 3),
                    np.log1p(max(0, bins_)) / 3,
                )
            overall[OVERALL - 1], overall[OVERALL - 2] = np.log1p(up) / 3, 2 * share
        for band in range(BANDS):
            former[0, band] = common[0, band]
