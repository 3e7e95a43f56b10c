import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import refusal, rtbss, spawn, wait_until

from rtbss import RtbssError, separate
from rtbss.batch.job import Job, separate_file
from rtbss.batch.plan import Files, plan
from rtbss.lab.demo import demo_scene
from rtbss.lab.evaluate import improvement
from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices

RATE, QUICK = 16000, ("--method", "block-likelihood")


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """a.wav and b.wav, two different instantaneous mixtures, in the working folder."""
    monkeypatch.chdir(tmp_path)
    dry = voices(3, seconds=3)
    made = {name: by_matrix(dry[:, k : k + 2], RATE, [[1, 0.7], [0.5, 1]]) for k, name in enumerate("ab")}
    for name, scene in made.items():
        soundfile.write(f"{name}.wav", scene.mix, RATE, "FLOAT")
    return made


def gain(scene, path):
    return improvement(scene.truth, soundfile.read(path)[0], scene.mix).min()


def test_a_room_recording_is_clean_from_its_start_and_equals_the_function(tmp_path):
    scene = demo_scene(seconds=10)
    scene.save(tmp_path)
    done = rtbss("separate", "mix.wav", "-o", "out.wav", cwd=tmp_path)
    assert done.returncode == 0 and "wrote out.wav" in done.stderr
    talkers = soundfile.read(tmp_path / "out.wav")[0]
    np.testing.assert_allclose(talkers, separate(scene.mix, RATE), atol=1e-4)
    assert improvement(*(audio[: 2 * RATE] for audio in (scene.truth, talkers, scene.mix))).min() > 8


def test_mono_files_and_a_pipe_give_what_one_file_gives(scenes):
    for k, microphone in enumerate(scenes["a"].mix.T):
        soundfile.write(f"mic{k}.wav", microphone, RATE, "FLOAT")
    rtbss("separate", "mic0.wav", "mic1.wav", "-o", "mono.wav", "--split", *QUICK)
    rtbss("separate", "-", "-o", "piped.wav", *QUICK, input=Path("a.wav").read_bytes(), text=False)
    assert gain(scenes["a"], "piped.wav") > 30
    split = np.column_stack([soundfile.read(f"mono-{k}.wav")[0] for k in range(2)])
    np.testing.assert_array_equal(split, soundfile.read("piped.wav")[0])


def test_bad_files_are_named_and_do_not_stop_the_rest(scenes):
    Path("junk.wav").write_text("not audio at all")
    soundfile.write("mono.wav", scenes["a"].mix[:, 0], RATE)
    inputs = ["junk.wav", "a.wav", "missing.wav", "mono.wav", "b.wav"]
    done = rtbss("separate", *inputs, "-o", "out", "--activity", "turns/", "--jobs", 2, *QUICK)
    errors = sorted(line for line in done.stderr.splitlines() if line.startswith("error"))
    assert done.returncode == 1 and len(errors) == 4, done.stderr
    for line, words in zip(
        errors, ["3 of 5", "missing.wav", "junk.wav", "one file per microphone"], strict=True
    ):
        assert words in line
    assert sorted(os.listdir("out") + os.listdir("turns")) == ["a.rttm", "a.wav", "b.rttm", "b.wav"]  # noqa: PTH208
    assert all(gain(scene, f"out/{name}.wav") > 30 for name, scene in scenes.items())


def test_a_cluster_does_the_same_work(scenes):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster:
        Path("elsewhere").mkdir()
        arguments = (
            "../a.wav",
            "missing.wav",
            "../b.wav",
            "-o",
            "out/",
            "--scheduler",
            cluster.scheduler_address,
        )
        done = rtbss("separate", *arguments, *QUICK, cwd="elsewhere")
        assert cluster.scheduler.n_tasks == 3
    assert done.returncode == 1 and "1 of 3" in done.stderr
    assert all(gain(scene, f"elsewhere/out/{name}.wav") > 30 for name, scene in scenes.items())


def test_an_existing_file_is_replaced_only_with_force(scenes):
    before = Path("b.wav").read_bytes()
    assert "--force" in refusal("separate", "a.wav", "-o", "b.wav", *QUICK)
    assert Path("b.wav").read_bytes() == before
    rtbss("separate", "a.wav", "-o", "b.wav", "--force", *QUICK)
    assert gain(scenes["a"], "b.wav") > 30


def test_many_recordings_are_not_taken_for_microphones(scenes):
    soundfile.write("other.wav", voices(3, seconds=4)[:, [2, 2]], RATE)
    line = refusal("separate", "a.wav", "other.wav", "-o", "out.wav")
    assert "shares no sound" in line and "name a folder" in line


def test_a_panned_mono_recording_is_refused_and_clipping_is_reported(scenes):
    soundfile.write("panned.wav", scenes["a"].mix[:, :1] * [1, -0.7], RATE)
    with pytest.raises(RtbssError, match="nothing to separate"):
        separate_file(Job(Files((Path("panned.wav"),), Path("out.wav")), "sobi"))
    soundfile.write("loud.wav", np.clip(3 * scenes["a"].mix, -1, 1), RATE)
    result = separate_file(Job(Files((Path("loud.wav"),), Path("out.wav")), "block-likelihood"))
    assert any("input samples are clipped" in line for line in result.warnings)


def test_standard_input_is_not_replaced(scenes):
    before = Path("a.wav").read_bytes()
    with Path("a.wav").open("rb") as take:
        assert "is an input" in refusal("separate", "-", "-o", "a.wav", "-f", stdin=take)
    assert Path("a.wav").read_bytes() == before


def test_a_cut_off_input_is_separated_as_far_as_it_goes_and_is_an_error(scenes):
    os.truncate("a.wav", Path("a.wav").stat().st_size - 8 * RATE)
    done = rtbss("separate", "a.wav", "-o", "out.wav", *QUICK)
    assert done.returncode == 1 and "error: a.wav is cut off after 2.00 s" in done.stderr
    assert soundfile.info("out.wav").frames == 2 * RATE


def test_the_summary_and_the_rttm_give_each_persons_speaking_time(scenes):
    dry = voices(2, seconds=12)
    dry[4 * RATE :, 0] = dry[: 3 * RATE, 1] = 0
    soundfile.write("turns.wav", by_matrix(dry, RATE, [[1, 0.7], [0.5, 1]]).mix, RATE, "FLOAT")
    done = rtbss("separate", "turns.wav", "-o", "out.wav", "--activity", "out.rttm", "-n", "auto", *QUICK)
    said = {name: float(time) for name, time in re.findall(r"(talker\d) speaks for (\S+) s", done.stderr)}
    rows = [line.split() for line in Path("out.rttm").read_text().splitlines()]
    for name, (start, end) in zip(sorted(said, key=said.get), [(0, 4), (3, 12)], strict=True):
        starts, lengths = np.array([row[3:5] for row in rows if row[7] == name], float).T
        assert lengths.sum() == pytest.approx(said[name], abs=0.06) and said[name] > 0.7 * (end - start)
        assert starts.min() > start - 0.2 and (starts + lengths).max() < end + 0.5


def test_a_mistaken_option_is_told_once(scenes):
    assert "unknown option" in refusal("separate", "a.wav", "b.wav", "-o", "out/", "--set", "nothing=1")


def test_names_that_clash_keep_their_folders(scenes):
    planned = plan([Path("x/1/mix.wav"), Path("x/2/mix.flac")], "out", None, "out", split=False)
    assert [str(files.output) for files in planned] == ["out/1/mix.wav", "out/2/mix.wav"]
    assert planned[1].activity == Path("out/2/mix.rttm")


@pytest.mark.parametrize(
    ("inputs", "output", "report", "cause"),
    [
        ("a.wav b.wav", ".", None, "is an input"),
        ("a.wav", "link.wav", None, "is an input"),
        ("a.wav", "c.wav", "c.wav", "twice"),
        ("a.wav A.flac", "out", None, "would both"),
        ("a.wav b.wav", "out", "one.html", "name a folder"),
    ],
)
def test_plans_that_would_lose_a_file_are_refused(scenes, inputs, output, report, cause):
    os.link("a.wav", "link.wav")
    with pytest.raises(RtbssError, match=cause):
        plan(list(map(Path, inputs.split())), output, report, None, split=False)


@pytest.mark.parametrize("frames", [0, 5])
def test_a_file_of_next_to_nothing_comes_out_as_long(tmp_path, frames):
    soundfile.write(tmp_path / "in.wav", np.random.default_rng(0).uniform(-1, 1, (frames, 3)), RATE)
    separate_file(Job(Files((tmp_path / "in.wav",), tmp_path / "out.wav"), sources=2))
    assert soundfile.read(tmp_path / "out.wav")[0].shape == (frames, 2)


def interrupted(flags, how):
    def writing():
        return any(path.stat().st_size > 1e5 for path in Path("out").glob(".unfinished-*/long.wav"))

    with spawn("separate", *flags.split()) as process:
        wait_until(writing)
        code = process.finish(how)
    assert "Traceback" not in process.log
    return code


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_leaves_no_short_result_and_starts_no_more(scenes, jobs):
    soundfile.write("long.wav", np.tile(scenes["a"].mix, (400, 1)), RATE)
    os.link("long.wav", "longer.wav")
    flags = f"long.wav longer.wav b.wav -o out/ --report out/ -m newton --jobs {jobs}"
    assert interrupted(flags, signal.SIGINT) == 130
    assert not list(Path("out").glob("[!.]*"))


def test_a_killed_job_keeps_the_old_result_and_is_cleared_up_by_the_next(scenes):
    soundfile.write("long.wav", np.tile(scenes["a"].mix, (400, 1)), RATE)
    Path("out").mkdir()
    Path("out/long.wav").write_text("old")
    Path("out/long.wav").chmod(0o600)
    interrupted("long.wav -o out/ --activity out/ -m newton --force", signal.SIGKILL)
    assert [path.read_text() for path in Path("out").glob("[!.]*")] == ["old"]
    files = Files((Path("a.wav"),), Path("out/long.wav"), activity=Path("out/long.rttm"))
    separate_file(Job(files, "block-likelihood", force=True))
    assert sorted(path.name for path in Path("out").iterdir()) == ["long.rttm", "long.wav"]
    assert gain(scenes["a"], "out/long.wav") > 30 and Path("out/long.wav").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("method", ["room", "newton"])
def test_a_bad_channel_has_its_number_in_the_file_and_its_recovery_comes_after(tmp_path, method):
    mix = demo_scene(seconds=4).mix
    mix[:RATE, 3] = 0
    soundfile.write(tmp_path / "mix.wav", mix, RATE, "FLOAT")
    done = rtbss("separate", "mix.wav", "-c", "1-3", "-m", method, "-o", "out.wav", cwd=tmp_path)
    assert [line for line in done.stderr.splitlines() if "channel " in line] == [
        "warning: mix.wav: channel 3 is silent",
        "warning: mix.wav: channel 3 works again",
    ]


@pytest.mark.parametrize("reference", ["1", "played.wav"])
def test_one_microphone_and_a_reference_give_the_voice_without_the_loudspeaker(scenes, reference):
    near, far = voices(2, seconds=12).T
    microphone = near + 2 * np.roll(far, 700) - np.roll(far, 900)
    soundfile.write("call.wav", np.c_[microphone, far] if reference == "1" else microphone, RATE, "FLOAT")
    soundfile.write("played.wav", far[2 * RATE :], RATE, "FLOAT")  # started late
    assert rtbss("separate", "call.wav", "--reference", reference, "-o", "out.wav").returncode == 0
    left = (soundfile.read("out.wav")[0] - near)[6 * RATE :]
    assert left.std() < 0.1 * (microphone - near).std()


def test_a_reference_file_with_too_many_channels_is_refused_with_the_remedy(scenes):
    soundfile.write("played.wav", voices(3, seconds=1), RATE)
    assert "played.wav@0,1" in refusal("separate", "a.wav", "--reference", "played.wav", "-o", "out.wav")
