"""The control API, the health check, the metrics and `rtbss ctl`."""

import json
import threading

import numpy as np
import pytest
from helpers import refusal, rtbss, wait_until
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner
from web_rig import RATE, People, Rig, noises

from rtbss import RtbssError
from rtbss.audio.base import Output
from rtbss.cli import app
from rtbss.cli.web import array_settings, control_settings


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, noises() * [1, 0.1], talkers=["Left"]).running() as rig:
        yield rig


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("control")).running() as rig:
        yield rig


def metrics(rig):
    with rig.open("/metrics", token=False) as reply:
        families = text_string_to_metric_families(reply.read().decode())
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def ctl(rig, *words):
    where = ["--url", rig.server.url, "--token-file", str(rig.token_file)]
    return CliRunner().invoke(app, ["ctl", *words, *where], catch_exceptions=False).output


def test_the_status_gives_the_true_levels(rig):
    wait_until(lambda: rig.status()["frames"] > RATE * 0.6)
    status = rig.status()
    for key, audio in (("talkers", rig.sources), ("microphones", rig.mix)):
        np.testing.assert_allclose(
            [each["level_db"] for each in status[key]], 20 * np.log10(audio.std(0)), atol=1
        )
    assert [talker["name"] for talker in status["talkers"]] == ["Left", "Talker 1"]
    assert (status["state"], status["outputs"]) == ("running", [])
    assert status["latency_ms"] == pytest.approx(37 / 16, abs=0.01)


def test_ctl_acts_on_the_engine(rig):
    engine = rig.engine
    ctl(rig, "mute", "1")
    assert [talker.muted for talker in engine.status().talkers] == [False, True]
    assert metrics(rig)["rtbss_talker_muted", "1"] == 1
    ctl(rig, "mute")
    ctl(rig, "unmute", "1")
    assert [talker.muted for talker in engine.status().talkers] == [True, False]
    ctl(rig, "freeze")
    assert engine.separator.frozen
    ctl(rig, "name", "1", "Zoë", "<b>")
    shown = ctl(rig, "status")
    assert "learning frozen" in shown and "Left, muted" in shown and "Zoë <b>" in shown
    ctl(rig, "unfreeze")
    ctl(rig, "reset")
    assert (engine.separator.frozen, engine.separator.starts) == (False, 2)
    ctl(rig, "method", "newton")
    assert (type(engine.separator).__name__, engine.sources) == ("Newton", 2)
    assert json.loads(ctl(rig, "status", "--json"))["method"] == "newton"
    assert ctl(rig, "levels").count("dB") == 2
    assert ctl(rig, "link").strip() == rig.server.link
    with rig.open(ctl(rig, "link", "1").strip().removeprefix(rig.server.url), token=False) as reply:
        assert reply.read(4) == b"RIFF"


def test_the_metrics_need_no_token_and_so_do_not_tell_that_people_have_spoken(rig):
    def told():
        return {key[1]: value for key, value in metrics(rig).items() if key[0] == "rtbss_talker_muted"}

    rig.engine.switch(people := People(3, RATE))
    people.seat([0, 1, None])
    wait_until(lambda: len(rig.status()["talkers"]) == 3)
    assert told() == {}
    ctl(rig, "mute", "2")
    assert told() == {"2": 1}
    ctl(rig, "mute")
    assert told() == {} and metrics(rig)["rtbss_everyone_muted",] == 1


def test_ctl_finds_the_daemon_by_its_config_and_ignores_proxies(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", f"{rig.server.url}/proxy")
    config = tmp_path / "config.yaml"
    config.write_text(f"input: {{file: mix.wav}}\ncontrol: {{port: {rig.server.port}, token_file: token}}\n")
    assert rtbss("ctl", "--config", config, "status").stdout.startswith("state      running")
    rig.server.stop()
    assert "no answer from" in refusal("ctl", "status", "--config", config)


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["stats"], "did you mean 'status'"),
        (["mute", "2"], "choose from 0, 1"),
        (["mute", "left"], "give numbers"),
        (["name", "2", "Far"], "choose from 0, 1"),
        (["name", "Far"], "name TALKER NAME"),
        (["name", "0", "two\nlines"], "^a name is one line, without tabs$"),
        (["method", "newtn"], "did you mean 'newton'"),
        (["link", "7"], "choose from 0, 1, all, mixture"),
        (["reload"], "only rtbss daemon"),
    ],
)
def test_ctl_names_the_remedy(shared, words, remedy):
    with pytest.raises(RtbssError, match=remedy):
        ctl(shared, *words)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=3,
)
KEYS = st.sampled_from(["talker", "talkers", "name", "muted", "frozen", "method", "path"])


@given(
    action=st.sampled_from(["mute", "freeze", "reset", "method", "name"]),
    body=st.dictionaries(KEYS, JSON, max_size=2) | st.binary(max_size=20),
)
def test_any_body_is_obeyed_or_refused_in_words(shared, action, body):
    status, answer = shared.ask(f"/api/{action}", body)
    assert (status, *answer) in [(200, "result"), (400, "error")]
    assert shared.status()["state"] == "running"


def test_a_slow_reload_holds_up_neither_audio_nor_a_mute(tmp_path):
    begun, finish, answers = threading.Event(), threading.Event(), []

    def reload():
        begun.set()
        finish.wait(60)
        raise RtbssError("line 3: wrong")

    with Rig(tmp_path).running(reload=reload) as rig:
        asking = threading.Thread(target=lambda: answers.append(rig.ask("/api/reload", "")))
        asking.start()
        assert begun.wait(60) and rig.hear(0, 1000).any()
        assert rig.ask("/api/mute", "")[0] == 200 and not answers
        finish.set()
        asking.join()
    assert answers == [(400, {"error": "line 3: wrong"})]


def test_health_and_metrics_follow_the_state(tmp_path):
    class Full(Output):
        name = "full"

        def write(self, block):
            raise RtbssError("the disk is full")

    state = "waiting for device"
    with Rig(tmp_path).running(state=lambda: state) as rig:
        rig.server.attach(None, rig.settings)
        assert rig.ask("/healthz", token=False) == (503, {"state": state, "problem": state})
        assert metrics(rig)["rtbss_state", state] == 1
        assert rig.ask("/audio/0.wav")[0] == 503 and rig.ask("/api/reset", "")[0] == 400
        assert ctl(rig, "status") == "waiting for device\n"

        rig.server.attach(rig.engine, rig.settings)
        state = "running"
        assert rig.ask("/healthz", token=False) == (200, {"state": state, "problem": None})
        before = rig.engine.status().frames
        assert before <= metrics(rig)["rtbss_input_frames_total",] <= rig.engine.status().frames

        rig.engine.add(Full())
        wait_until(lambda: rig.ask("/healthz")[1]["problem"] == "an output is down")
        assert metrics(rig)["rtbss_output_up", "0"] == 0
        assert "output 0   the disk is full" in ctl(rig, "status")


@pytest.mark.parametrize(
    "text", ["-30,0 30,0.5", "-30, 0; 30, 0.5", "(-30, 0), (30, .5)", "[[-30,0],[30,0.5]]"]
)
def test_an_array_as_people_type_it(text):
    assert array_settings(text) == {"positions_mm": [[-30, 0], [30, 0.5]]}


@pytest.mark.parametrize(
    ("text", "section"),
    [
        ("9000", {"port": "9000"}),
        (":9000", {"port": "9000"}),
        ("0.0.0.0", {"host": "0.0.0.0"}),
        ("[::1]:80", {"host": "::1", "port": "80"}),
    ],
)
def test_an_address_as_people_type_it(text, section):
    assert control_settings(text) == section
