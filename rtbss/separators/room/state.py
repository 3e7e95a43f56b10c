"""What `room` has learned, as plain arrays. None of it is audio.

people (people, 3)                  each one's id, output and own microphone, or -1 for none
delays, signatures, voices          the tracker's portraits of them
floor (short bins,)                 the power of the room's steady noise, or zeros if unknown
samplerate                          for which all this holds
next_id                             so that no id is ever used twice
modelled (sources,)                 the ids of those who have `factors`
factors (sources + 1, rows, channels, bins)
                                    the outer products of a source's rows add up to its covariance at the
                                    microphones, in bins from 0 Hz to half the rate. The background is last.
reach                               if the bins end sooner, at what part of half the rate
"""

from collections.abc import Mapping

import numpy as np

from rtbss.algebra import lanes
from rtbss.algebra.lanes import WIDTH
from rtbss.errors import RtbssError
from rtbss.separators.room.grid import MOST_PEOPLE, REVIEW, Grid
from rtbss.separators.room.learner.background import Background
from rtbss.separators.room.learner.learner import Person
from rtbss.separators.room.learner.lesson import Lesson
from rtbss.separators.room.talkers.seats import Seats
from rtbss.separators.room.talkers.tracker import Portrait, Tracker

State = Mapping[str, np.ndarray]
_LEAST, _LARGEST = 1e-12, 1e12


def arrays(grid: Grid, tracker: Tracker, seats: Seats, lesson: Lesson) -> dict[str, np.ndarray]:
    if not tracker.people:
        return {}
    portraits = [tracker.portray(person) for person in tracker.people]
    people = [(person.id, seats.of(person), person.home) for person in tracker.people]
    modelled, factors = lesson.factors()
    return ({"reach": np.array(grid.reach)} if grid.reach < 1 else {}) | {
        "people": np.array([[-1 if value is None else value for value in person] for person in people]),
        "delays": np.array([portrait.delays for portrait in portraits]),
        "signatures": np.array([lanes.unpack(portrait.learned) for portrait in portraits]),
        "voices": np.array([portrait.voice for portrait in portraits]),
        "floor": tracker.onsets.floor[0].copy(),
        "samplerate": np.array(grid.samplerate),
        "next_id": np.array(tracker.next_id),
        "modelled": np.array(modelled, int),
        "factors": factors,
    }


def restore(state: State, tracker: Tracker, seats: Seats, background: Background) -> None:
    """Nothing is changed until all has been checked."""
    grid, channels = background.learner.memory.grid, len(background.lesson.plain)
    if tracker.now or tracker.people:
        raise RtbssError("a state can only be restored before any audio or other state: call `reset` first")
    state = {name: np.asarray(array) for name, array in state.items()}
    factors = state.get("factors", np.zeros(0))
    _require(all(each.dtype.kind in "ifc" and (abs(each) < _LARGEST).all() for each in state.values()))
    _require(factors.ndim == 4 and factors.size > 0 and factors.shape[3] > WIDTH)
    _require(factors.shape[2] == channels, "was saved with other channels")
    _require(factors.shape[1] <= channels and len(factors) <= MOST_PEOPLE + 1)
    if "taps" in state:
        state = _from_version_1(factors, tracker, grid)
    _check(state, channels, len(seats.holders), grid)
    people = [Person(id, row, max(home, 0)) for row, (id, _, home) in enumerate(state["people"].tolist())]
    factors = _at_bins(state["factors"], float(state.get("reach", 1)) * grid.long / 2, grid.bands * WIDTH)
    try:
        background.imagine(people, state["modelled"].tolist(), factors)
    except FloatingPointError:
        _require(False)
    for (id, output, home), delays, signature, voice in zip(
        state["people"].tolist(), state["delays"], state["signatures"], state["voices"], strict=True
    ):
        person = tracker.welcome(
            Portrait(id, None if home < 0 else home, delays, lanes.pack(signature), voice)
        )
        if output >= 0:
            seats.holders[output] = person
    tracker.next_id = max(tracker.next_id, int(state["next_id"]))
    # The stream may open in mid-word, which must not pass for the noise floor.
    tracker.onsets.eager = not state["floor"].any()
    hush = lanes.pack(np.tile(np.sqrt(state["floor"] / channels) + 0j, (channels, 1)))
    for _ in range(2 * REVIEW):
        tracker.onsets.hear(hush[None], False)


def _require(condition: object, otherwise: str = "is damaged") -> None:
    if not condition:
        raise RtbssError(f"the state {otherwise}: start without it")


def _check(state: State, channels: int, outputs: int, grid: Grid) -> None:
    _require("samplerate" in state)
    _require(np.array_equal(state["samplerate"], grid.samplerate), "was saved at another sample rate")
    count = len(np.atleast_1d(state.get("people", [])))
    layout = {
        "people": ("i", count, 3),
        "delays": ("f", count, channels),
        "signatures": ("c", count, channels, grid.bins),
        "voices": ("f", count, WIDTH),
        "floor": ("f", grid.bins),
        "next_id": ("i",),
        "modelled": ("i", len(state["factors"]) - 1),
    }
    for name, form in layout.items():
        _require(name in state and (state[name].dtype.kind, *state[name].shape) == form)
    reach = np.asarray(state.get("reach", 1.0))
    _require(reach.shape == () and reach.dtype.kind == "f" and _LEAST < reach <= 1)
    ids, held, homes = state["people"].T
    _require(0 < count <= MOST_PEOPLE and ids.min() >= 0 and homes.max() < channels)
    _require(all(len(set(each)) == len(each) for each in (ids, held[held >= 0], state["modelled"])))
    _require(min(state["voices"].min(), state["floor"].min()) >= 0)
    _require(abs(state["factors"][:-1]).max((1, 2, 3)).min(initial=1) > _LEAST)
    _require(held.max() < outputs, "was saved with more sources")


def _from_version_1(factors: np.ndarray, tracker: Tracker, grid: Grid) -> State:
    """It had `factors` for each output, and no people: their signatures are found in the covariances."""
    outputs = np.flatnonzero(factors[:-1].any((1, 2, 3)))
    _require(len(outputs) and abs(factors[outputs]).max() > _LEAST)
    near = _at_bins(factors[outputs], 4 * grid.short // 2, 4 * grid.bins + 2)[..., 2:]
    near = near / np.sqrt((abs(near) ** 2).sum((1, 2), keepdims=True) + 1e-30)
    products = np.einsum("krif,krjf->kijf", near, near.conj())
    products = np.roll(products, 4, 3).reshape(*products.shape[:3], grid.bins, 4).sum(4)
    found = [tracker.signatures.sketch(lanes.pack(4 * each)) for each in products]
    return {
        "people": np.c_[outputs, outputs, np.full(len(outputs), -1)],
        "delays": np.array([delays for delays, _ in found]),
        "signatures": np.array([lanes.unpack(learned) for _, learned in found]),
        "voices": np.zeros((len(outputs), WIDTH)),
        "floor": np.zeros(grid.bins),
        "samplerate": np.array(grid.samplerate),
        "next_id": np.array(len(factors)),
        "modelled": outputs,
        "factors": factors[[*outputs, -1]],
    }


def _at_bins(factors: np.ndarray, half: float, count: int) -> np.ndarray:
    """The nearest to the first `count` bins of a spectrum in which bin `half` is where the factors end."""
    nearest = np.arange(count) * (factors.shape[3] - WIDTH) / half
    return factors[..., np.minimum(nearest.round().astype(int), factors.shape[3] - 1)].astype(np.complex64)
