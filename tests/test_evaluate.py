import json
from itertools import permutations

import numpy as np
import pytest
import soundfile
from helpers import refusal, rtbss
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rtbss import RtbssError
from rtbss.audio.reading import FileInput
from rtbss.lab.diarization import read_rttm, score_turns, turns_of
from rtbss.lab.evaluate import evaluate, improvement
from rtbss.lab.scene import Scene
from rtbss.lab.tracks import Slices

RATE = 8000


def noises(seconds, count=3):
    return 0.1 * np.random.default_rng(0).standard_normal((seconds * RATE, count))


@pytest.mark.parametrize(("seconds", "level"), [(20, 1), (20, 1e-9), (70, 1)])
def test_scores_equal_the_levels_that_were_mixed_in(seconds, level):
    a, b, noise = level * noises(seconds).T
    b[-5:] = 0  # so that rolling it is a delay
    talkers = np.column_stack([noise, np.roll(b, 5) + 0.01 * a, 3 * (a + 0.1 * b + 0.1 * noise)])
    found = evaluate(np.column_stack([a, b]), talkers, (a + b)[:, None], RATE, window_s=35)
    assert found.outputs == [2, 1]
    np.testing.assert_allclose(found.overall.output[0], [17, 17, 20], atol=0.15)
    np.testing.assert_allclose(found.overall.microphone, 0, atol=0.15)
    si_sdr, sdr, sir = found.overall.output[1]
    assert si_sdr < -20 and sdr > 37 and sir == pytest.approx(40, abs=0.5)  # only BSS Eval forgives a delay


def test_improvement_pairs_each_source_with_its_best_output():
    truth = noises(10, 2) * [1, 2]
    talkers = truth @ [[0.02, 1], [1, 0.05]]
    gains = improvement(truth, talkers, truth.sum(1, keepdims=True))
    np.testing.assert_allclose(gains, [26, 34], atol=0.2)


@settings(max_examples=8)
@given(st.integers(-7000, 7000), st.booleans())
def test_a_result_that_is_merely_delayed_is_noticed_and_scored_as_aligned(delay, longer):
    truth = noises(4, 2)
    talkers = np.pad(truth @ [[0.1, 1], [1, 0.1]], ((max(delay, 0), max(-delay, 0)), (0, 0)))[
        max(-delay, 0) :
    ]
    found = evaluate(
        truth, talkers if longer else talkers[: len(truth)], truth.sum(1, keepdims=True), RATE, window_s=4
    )
    assert found.delay_s == delay / RATE and found.outputs == [1, 0]
    np.testing.assert_allclose(found.overall.output[:, 0], 20, atol=0.3)


turns = st.lists(st.tuples(st.integers(0, 80), st.integers(3, 30), st.integers(0, 2)), max_size=6)


@given(turns.filter(len), turns)
def test_the_turn_error_is_that_of_the_best_pairing_counted_tick_by_tick(true, found):
    def ticks(turns):  # quarters of a second
        return [{who for start, length, who in turns if start <= t < start + length} for t in range(111)]

    edges = {edge for start, length, _ in true for edge in (start, start + length)}
    scored = [
        pair for t, pair in enumerate(zip(ticks(true), ticks(found), strict=True)) if not {t, t + 1} & edges
    ]
    total = sum(len(wanted) for wanted, _ in scored)
    assume(total)
    errors = min(
        sum(max(len(wanted), len(got)) - len(wanted & {names[who] for who in got}) for wanted, got in scored)
        for names in permutations(range(3))
    )
    scores = score_turns(*([(s / 4, (s + n) / 4, who) for s, n, who in each] for each in (true, found)))
    assert scores.error == pytest.approx(errors / total)


def test_true_turns_are_read_from_clean_sources():
    sources = noises(30, 2) * [1, 0.01]
    for source, start, end in (0, 2, 2.2), (0, 5, 30), (1, 0, 11), (1, 12, 13):
        sources[round(start * RATE) : round(end * RATE), source] *= 1e-3
    np.testing.assert_allclose(turns_of(sources, RATE), [(0, 5, 0), (11, 12, 1), (13, 30, 1)], atol=0.011)


@pytest.mark.parametrize("line", ["SPEAKER a 1 0", "SPEAKER a 1 nan 1 - - b", "SPEAKER b 1 0 1 - - b"])
def test_a_bad_rttm_is_refused(tmp_path, line):
    (tmp_path / "a.rttm").write_text(f";; a comment\nSPEAKER a 1 0 1 <NA> <NA> b\n{line}\n")
    with pytest.raises(RtbssError, match=r"line 3|2 recordings"):
        read_rttm(tmp_path / "a.rttm")


def test_a_swap_shows_over_time_and_a_silent_source_has_no_score():
    truth = noises(8, 2)
    truth[: 2 * RATE, 1] = 0
    talkers = truth @ [[1, 0.1], [0.1, 1]]
    talkers[6 * RATE :] = talkers[6 * RATE :, ::-1]
    found = evaluate(truth, talkers, truth.sum(1, keepdims=True), RATE, window_s=2)
    np.testing.assert_allclose(
        [span.improvement[1, 0] for span in found.over_time], [np.nan, 20, 20, -20], atol=1.5
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda truth: (truth, truth[:-1]), "equally long"),
        (lambda truth: (truth, truth[:, :1]), "--sources 2"),
        (lambda truth: (truth, truth * np.nan), "NaN"),
        (lambda truth: (truth * [1, 0], truth), "source 1 is silent"),
        (lambda truth: (truth[:10], truth[:10]), "must remain"),
    ],
)
def test_what_cannot_be_scored_is_refused(spoil, cause):
    truth, talkers = spoil(noises(1, 2))
    with pytest.raises(RtbssError, match=cause):
        evaluate(truth, talkers, truth, RATE)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("scene"), noises(6, 2)
    truth[: 2 * RATE, 1] = 0
    Scene((truth @ [[1, 1], [1, -1]]).astype(np.float32), truth.astype(np.float32), RATE).save(folder)
    for name, talker in zip("ab", (truth @ [[0.1, 1], [1, 0.1]]).T, strict=True):
        soundfile.write(folder / f"{name}.wav", talker, RATE, "FLOAT")
    return folder


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 50_000), st.integers(0, 40_000)), max_size=5))
def test_a_file_slices_like_its_array(scene, spans):
    audio = soundfile.read(scene / "mix.wav", dtype="float32")[0]
    with FileInput(scene / "mix.wav") as source:
        slices = Slices(source)
        for start, length in spans:
            np.testing.assert_array_equal(slices[start : start + length], audio[start : start + length])


def test_the_command_prints_json_and_tables(scene):
    arguments = ("evaluate", "a.wav", "b.wav", "--window", 2, "--from", 2)
    found = json.loads(rtbss(*arguments, "--scene", ".", "--json", cwd=scene).stdout)
    assert found["outputs"] == [1, 0] and found["overall"]["start_s"] == 2
    assert found["overall"]["si_sdr_improvement"] == pytest.approx([20, 20], abs=0.3)
    assert [span["sir"][1] is None for span in found["over_time"]] == [True, False, False]
    table = rtbss(*arguments, "--truth", "truth.wav", "--mix", "mix.wav", cwd=scene).stdout
    mean = next(line for line in table.splitlines() if line.startswith("Mean"))
    assert list(map(float, mean.split()[1:])) == pytest.approx([20] * 6, abs=0.5)
    assert table.count("silent") == 3
    assert "--scene" in refusal(*arguments, cwd=scene)


def test_the_command_compares_results_with_their_turns(scene):
    truth = soundfile.read(scene / "truth.wav")[0]
    for name, leak, delay in ("good", 0.01, 0), ("late", 0.1, 64):
        talkers = np.pad(truth @ [[1, leak], [leak, 1]], ((delay, 0), (0, 0)))
        soundfile.write(scene / f"{name}.wav", talkers, RATE, "FLOAT")
    (scene / "late.rttm").write_text("SPEAKER x 1 0 6 <NA> <NA> Ada <NA> <NA>\n")
    arguments = ("evaluate", "good.wav", "late.wav", "late.rttm", "--scene", ".")
    done = rtbss(*arguments, "--json", cwd=scene)
    good, late = json.loads(done.stdout)
    assert "late.wav is 8 ms late" in done.stderr and (good["delay_ms"], late["delay_ms"]) == (0, 8)
    assert np.mean(good["overall"]["si_sdr"]) == pytest.approx(40, abs=0.3) and "turns" not in good
    assert late["turns"]["missed"] == pytest.approx(3.5 / 8.5, abs=0.01) and late["turns"]["people"] == 1
    rows = [line.split()[:2] for line in rtbss(*arguments, cwd=scene).stdout.splitlines() if ".wav" in line]
    assert [(name, round(float(figure))) for name, figure in rows] == [
        ("good.wav", 40),
        ("late.wav", 20),
        ("late.wav", 41),
    ]
