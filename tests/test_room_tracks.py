"""The transitions of tracks, seats and the tracker, one at a time. A stub stands in for the judge."""

import numpy as np
import pytest
from room_scenes import RATE, create

from rtbss.algebra.lanes import pack
from rtbss.separators.room.grid import MOST_PEOPLE, Grid
from rtbss.separators.room.survey import Survey
from rtbss.separators.room.talkers import evidence, trials
from rtbss.separators.room.talkers.seats import Seats
from rtbss.separators.room.talkers.signatures import Signatures
from rtbss.separators.room.talkers.track import REVIEW_S, State, Track
from rtbss.separators.room.talkers.tracker import Tracker
from rtbss.separators.room.talkers.turns import Turns


def reviews(seconds):
    return round(seconds / REVIEW_S)


def tallies(bins, rising=100):
    row = np.zeros(len(evidence.TALLIES))
    row[[evidence.COUNT, evidence.KEPT, evidence.FIT, evidence.RISING]] = bins, bins, 0.8 * bins, rising
    return row


def states(pattern, loud=(80, 100)):
    """Those of a known person after each review, in which they are heard (x) or not (.)."""
    track = Track.known(0, 0, id=0, home=None)
    for now, sign in enumerate(pattern, 1):
        track.tally((tallies(*loud) if sign == "x" else tallies(0)).tolist(), now)
        yield track.state


def test_one_blip_begins_no_turn_and_two_close_together_do():
    assert set(states(("x" + "." * reviews(1)) * 5)) == {State.SILENT}
    assert list(states("..x.x"))[-2:] == [State.SILENT, State.SPEAKING]


@pytest.mark.parametrize("faint", [(5, 100), (1, 1)], ids=["a small share", "hardly any bins"])
def test_faint_evidence_begins_no_turn(faint):
    assert set(states("x" * 50, faint)) == {State.SILENT}


def test_a_breath_does_not_end_a_turn_and_a_pause_does():
    assert set(list(states("xxx" + "." * reviews(0.3) + "x"))[2:]) == {State.SPEAKING}
    assert list(states("xxx" + "." * reviews(1.5)))[-1] is State.SILENT


def test_a_track_learns_only_for_a_while_after_it_has_led():
    track, earnest = Track.known(0, -1000, id=0, home=None), []
    for now, bins in enumerate([30] * 20 + [80] + [30] * reviews(3)):
        track.tally(tallies(bins).tolist(), now)
        earnest.append(track.in_earnest(now))
    assert not any(earnest[:20]) and all(earnest[20 : 20 + reviews(1)]) and not earnest[-1]


def person(id, state=State.SPEAKING, **more):
    return Track(id, 0, state, id, **{"share": 0.8} | more)


def seated(outputs, people):
    (seats := Seats(outputs)).review(people, now=50)
    return seats


def test_people_are_seated_as_they_speak_and_stay_through_silence():
    quiet, first, second = person(0, State.SILENT), person(1), person(2)
    seats = seated(3, [quiet, first, second])
    first.state = State.SILENT
    seats.review([quiet, first, second], now=50)
    assert seats.holders == [first, second, None] and seats.next == 2 and seats.of(quiet) is None


def test_a_newcomer_waits_while_all_speak_and_then_takes_the_seat_of_the_longest_silent():
    people = [person(k, heard_at=at) for k, at in enumerate([30, 10, 20, 40])]
    seats = seated(3, people)
    assert seats.holders == people[:3] and seats.next is None
    people[0].state = people[2].state = State.SILENT
    seats.review(people, now=50)
    assert seats.holders == [people[0], people[1], people[3]]


def test_somebody_who_is_forgotten_frees_their_seat():
    people = [person(0), person(1)]
    seats = seated(2, people)
    seats.review(people[1:], now=50)
    assert seats.holders == [None, people[1]]


def test_an_own_microphone_gives_the_output_of_its_number_if_that_is_there_and_free():
    people = [person(0, home=2), person(1, home=2), person(2, home=7)]
    assert seated(3, people).holders == [people[1], people[2], people[0]]


@pytest.mark.parametrize(("busy", "holder"), [(0, 1), (0.9, 0)])
def test_a_lone_output_goes_to_a_command_over_a_television(busy, holder):
    people = [person(0, busy=0.95), person(1, busy=busy)]
    assert seated(1, people).holders == [people[holder]]


def test_a_command_stays_in_the_place_that_carried_its_first_syllable():
    television, command = person(0, busy=0.95), person(1)
    seats = seated(1, [television])
    door = seats.vacant
    assert seats.yielding and seats.places[door] is None and seats.places[1 - door] is television
    seats.review([television, command], now=50)
    assert seats.places[door] is command and seats.vacant is None and not seats.awaited([television])


@pytest.mark.parametrize(("held", "gives_way"), [(380, True), (250, False)])
def test_what_may_be_music_gives_way_only_to_somebody_who_has_no_output(held, gives_way):
    doubtful, first = (
        person(0, held=held, rippled=1000, busy=0.5),
        person(1, held=100, rippled=1000, busy=0.5),
    )
    seats = seated(2, [doubtful, first])
    assert seats.holders == [doubtful, first] and not doubtful.music
    seats.review([doubtful, first, second := person(2, heard=50, held=50, rippled=500)], now=50)
    assert seats.holders == [second if gives_way else doubtful, first]


def test_music_gives_way_to_a_person_and_takes_no_seat_from_one():
    music, first, second = person(0, heard=100, held=900, rippled=1000, busy=0.5), person(1), person(2)
    seats = seated(2, [music, first, second])
    assert seats.holders == [second, first]
    first.state = State.SILENT
    seats.review([music, first, second], now=5000)
    assert seats.holders == [second, first]


class Puppet(Tracker):
    """Its evidence and its judge's verdicts are given."""

    certainty = 1.0

    def __init__(self):
        super().__init__(Grid.of(RATE, 432), 2)
        self.says, self.whom, self.merges = trials.OTHER, None, []
        self._turns, self.turns = Turns(REVIEW_S), []

    def verdict(self, young):
        self.features(young)  # which also measures their angles
        elders = list(self.trials[young]) or [None]
        said = [
            trials.OTHER if self.says == trials.SAME and each is not self.whom else self.says
            for each in elders
        ]
        return np.where(np.eye(3)[said], self.certainty, (1 - self.certainty) / 2)

    def run(self, seconds, bins=None):
        for _ in range(reviews(seconds)):
            self._sums[:] = 0
            for track in self.people + self.candidates:
                self._sums[track.row] = tallies((bins or {}).get(track, 0))
            self.review([0, 1])
            self.turns += self._turns.ended(self)
            self.merges += self.mistaken

    def stir(self, delay=3):
        """A review with much sound that is nobody's, `delay` samples late at the second microphone."""
        products = self.signatures.unexplained
        phases = np.exp(-2j * np.pi * delay * np.arange(256).reshape(16, 16) / 512)
        products["re"][:], products["re"][:, 1, 0], products["im"][:, 1, 0] = 1, phases.real, phases.imag
        self.run(REVIEW_S)
        products["re"] = products["im"] = 0
        return self.candidates[-1] if self.candidates else None

    def meet(self, seconds=5, delay=3):
        self.says, track = trials.OTHER, self.stir(delay)
        self.run(seconds, {track: 80})
        return track

    def lag(self, track):
        return np.diff(self.arrivals()[track.row]).item() * RATE


def test_unexplained_sound_makes_a_candidate_that_points_at_it_and_lapses_in_silence():
    (tracker := Puppet()).run(1)
    assert not tracker.candidates
    candidate = tracker.stir(delay=-2.5)
    assert candidate.state is State.CANDIDATE and tracker.lag(candidate) == pytest.approx(-2.5, abs=0.1)
    tracker.run(1)
    assert not tracker.candidates and not tracker.people and not tracker.turns


@pytest.mark.parametrize("wrong", [4, -7])
def test_a_delay_that_is_a_period_out_is_found_again(wrong):
    signatures, delays = Signatures(1, 256, 4), np.array([0, 1.5, -2, 0.5])
    signatures.learned[0] = pack(10 * np.exp(-2j * np.pi * np.outer(delays, np.arange(256)) / 512))
    signatures.delays[0] = delays + np.array([0, 0, wrong, 0])
    signatures.realign(0)
    assert signatures.delays[0] == pytest.approx(delays, abs=0.1)


def test_an_inverted_microphone_is_not_left_half_a_period_late():
    signatures = Signatures(1, 256, 3)
    signatures.learned[0] = pack(np.outer([10, -10, 10], np.ones(256, complex)))
    signatures.delays[0] = 0, -2, 0
    signatures.realign(0)
    assert signatures.delays[0] == pytest.approx(0, abs=0.1)


def test_an_inverted_microphone_is_known_from_a_hiss_with_no_bass():
    hiss = np.outer([1, -0.5], np.arange(256) > 110) + 0j
    delays, _ = Signatures(1, 256, 2).sketch(pack(hiss[:, None] * hiss))
    assert delays == pytest.approx(0, abs=0.1)


def test_a_candidate_who_is_somebody_else_becomes_a_person_whose_turn_began_with_their_first_sound():
    (tracker := Puppet()).run(2)
    track = tracker.meet(4)
    assert tracker.people == [track] and (track.id, track.state) == (0, State.SPEAKING)
    assert tracker.lag(track) == pytest.approx(3, abs=0.1) and not tracker.candidates
    tracker.run(60)
    assert tracker.people == [track] and track.state is State.SILENT
    assert tracker.turns == [pytest.approx((2, 6, 0), abs=0.15)]


def test_a_candidate_that_is_nobody_is_dropped_however_long_it_is_heard():
    tracker = Puppet()
    tracker.says, track = trials.NOBODY, tracker.stir()
    tracker.run(10, {track: 80})
    assert not tracker.people and not tracker.candidates


def test_a_cough_is_forgotten_and_its_id_is_not_used_again():
    tracker = Puppet()
    cough = tracker.meet(0.2)
    assert tracker.people == [cough]
    tracker.run(20)
    assert not tracker.people and tracker.meet().id > cough.id


@pytest.mark.parametrize("certainty", [0.9, 1])
def test_a_person_who_is_heard_elsewhere_has_moved(certainty):
    tracker = Puppet()
    mover, other = tracker.meet(delay=3), tracker.meet(delay=0)
    tracker.run(2)
    tracker.says, tracker.whom, tracker.certainty = trials.SAME, mover, certainty
    track = tracker.stir(delay=-3)
    while track in tracker.candidates:
        tracker.run(REVIEW_S, {track: 80})
    assert mover.state is State.SPEAKING
    assert tracker.people == [mover, other] and tracker.lag(mover) == pytest.approx(-3, abs=0.1)


@pytest.mark.parametrize(("delay", "moved"), [(3.5, True), (-3, False)])
def test_a_step_aside_takes_less_certainty_than_a_leap(delay, moved):
    tracker = Puppet()
    mover = tracker.meet(delay=3)
    tracker.says, tracker.whom, tracker.certainty = trials.SAME, mover, 0.6
    tracker.run(2, {tracker.stir(delay): 80})
    assert tracker.lag(mover) == pytest.approx(delay if moved else 3, abs=0.1)


def test_a_reflection_of_somebody_who_speaks_is_dropped_and_does_not_move_them():
    tracker = Puppet()
    speaker = tracker.meet(delay=3)
    tracker.says, tracker.whom = trials.SAME, speaker
    tracker.run(1, {speaker: 60, tracker.stir(delay=-3): 30})
    assert tracker.people == [speaker] and not tracker.candidates
    assert tracker.lag(speaker) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(("spoken_s", "merged"), [(0.5, True), (10, False)])
def test_only_a_young_person_can_turn_out_to_be_an_older_one(spoken_s, merged):
    tracker = Puppet()
    old, young = tracker.meet(), tracker.meet(spoken_s, delay=0)
    tracker.says, tracker.whom = trials.SAME, old
    tracker.run(1, {young: 80})
    tracker.run(2)
    assert tracker.people == [old, young][: 2 - merged] and tracker.merges == [young] * merged
    assert {turn.talker for turn in tracker.turns} == {each.id for each in tracker.people}


@pytest.mark.parametrize(("expected", "admitted"), [(2, True), (1, False)])
def test_somebody_who_is_expected_is_admitted_sooner(expected, admitted):
    tracker = Puppet()
    tracker.meet()
    tracker.expected, tracker.certainty = expected, 0.8
    assert (tracker.meet(0.25, delay=0) in tracker.people) == admitted


def test_a_thirteenth_person_replaces_the_longest_silent():
    tracker = Puppet()
    people = [tracker.meet(1) for _ in range(MOST_PEOPLE)]
    tracker.run(1, {people[0]: 80})
    assert tracker.people == people and not tracker.crowded
    newcomer = tracker.meet(1)
    assert tracker.people == [people[0], *people[2:], newcomer] and tracker.crowded
    assert newcomer.id == MOST_PEOPLE and sorted(tracker.rows) == list(range(MOST_PEOPLE))


def test_a_crowd_in_a_recording_is_mentioned_in_the_advice():
    portrait = (tracker := Puppet()).portray(tracker.meet())
    with create(2) as room:
        for id in range(MOST_PEOPLE + 1):
            assert room.advice() is None
            room.tracker.welcome(portrait._replace(id=id))
        assert "more than 12 people" in room.advice()


def test_a_frozen_tracker_meets_nobody_and_still_tells_who_speaks():
    tracker = Puppet()
    known = tracker.meet()
    tracker.run(2)
    tracker.learning = False
    assert tracker.stir() is None
    tracker.run(1, {known: 80})
    assert known.state is State.SPEAKING


def test_when_everybody_is_known_in_advance_nobody_is_admitted():
    (tracker := Puppet()).admitting = False
    tracker.meet()
    assert not tracker.people


def test_the_real_judge_gives_chances_for_what_the_tracker_shows_it():
    tracker = Puppet()
    for elders in range(3):
        tracker.says, track = trials.NOBODY, tracker.stir(delay=elders)
        tracker.run(0.1, {track: 80})
        chances = Tracker.verdict(tracker, track)
        assert chances.shape == (max(1, elders), 3) and chances.min() >= 0
        np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-5)
        tracker.says = trials.OTHER
        tracker.run(5, {track: 80})


@pytest.mark.parametrize(("delay", "people"), [(3.1, 1), (-3, 2)])
def test_a_false_start_in_somebodys_own_place_gets_no_track_in_a_recording(delay, people):
    with Survey(2, RATE, 1) as survey:
        for row, (heard, late) in enumerate([(20, delay), (300, 3)]):
            survey.tracker.signatures.learned[row] = pack(
                np.exp(-2j * np.pi * np.outer([0, late], range(256)) / 512)
            )
            survey.tracker.people.append(Track(row, 0, State.SILENT, row, heard=heard))
        survey.review(np.zeros((0, 2)))
        assert len(survey.arrivals()) == people
