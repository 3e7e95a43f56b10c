"""The page tells the truth: when it is locked, when the server comes and goes, and in trouble."""

import os
import re
import signal
import threading

import browser
import numpy as np
import pytest
import soundfile
from helpers import spawn, wait_until
from stand_ins import Collector
from web_rig import MIXING, RATE, TONES_HZ, People, Rig, Unmix, listen, sounding, tones

from rtbss.lab.voices import voices
from rtbss.separators.registry import find
from rtbss.settings import parse
from rtbss.web import Server
from rtbss.web.client import Client

expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=60_000)

# The bars of a part of the timeline's first row: where each starts and ends, in seconds from its left edge.
BARS = """(part) => [...document.querySelector(`.turn .${part}`).getAttribute("d")
  .matchAll(/M(\\S+) 0H(.+?)V/g)].map(([, start, end]) => [+start, +end])"""


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, tones()).running() as rig:
        yield rig


def test_it_takes_the_token_or_a_link_and_keeps_it_out_of_the_address(visit, rig):
    page = visit(rig.server.url + "/?token=", viewport={"width": 320, "height": 640})
    expect(page.get_by_role("alert")).to_contain_text("holds no token")
    for wrong in ("wrong", "wrong…"):
        page.get_by_label("Token").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this server's")
    assert page.locator("main").is_hidden() and rig.status()["listeners"] == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Token").fill(f" {rig.server.link} ")
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("Running")
    for link in (rig.server.link, rig.server.link.replace("#", "?")):
        page.evaluate("sessionStorage.clear()")
        page.goto("about:blank")
        page.goto(link)
        expect(page.locator("#state")).to_have_text("Running")
        assert rig.token not in page.url
    page.reload()
    expect(listen(page, "Mixture")).to_be_visible()


def test_it_names_the_device_that_it_waits_for(visit, rig):
    settings = parse({"input": {"device": "ReSpeaker"}, "control": rig.settings.control.model_dump()})
    with Server(None, settings, state=lambda: "waiting for device") as server:
        page = visit(server.link)
        expect(page.locator("#troubles")).to_contain_text("Waiting for ReSpeaker")
        server.attach(rig.engine, settings)
        expect(listen(page, "Talker 1")).to_be_visible()


def test_a_replay_waits_for_the_page_ends_and_plays_again(visit, tmp_path):
    soundfile.write(tmp_path / "a.wav", voices(2, seconds=2) @ MIXING[:2] / 2, RATE, "FLOAT")
    flags, env = ["a.wav", "-m", "newton", "--listen", 0], os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    with spawn("replay", *flags, cwd=tmp_path, env=env) as replay:
        link = replay.expect("#token=").split()[-1]
        client = Client(link.partition("/#")[0], tmp_path / "rtbss" / "token")
        wait_until(lambda: client.status()["state"] == "ready")
        page = visit(link)
        for plays in (1, 2):
            expect(page.locator("#ended")).to_contain_text("has ended")
            expect(page.locator("#state")).to_have_text("Ended")
            expect(page.locator(".lane.speaking")).to_have_count(0)
            wait_until(lambda plays=plays: len(page.evaluate(BARS, "ran")) == plays, 10)
            assert page.evaluate(BARS, "ran")[-1][1] == 60 and page.evaluate(BARS, "spoke")
            page.get_by_role("button", name="Play again").click()
            expect(page.locator("#ended")).to_be_hidden()
        assert replay.finish(signal.SIGINT) == 0, replay.log


def test_the_past_outlasts_a_reload_and_a_restart_leaves_a_gap(visit, tmp_path):
    with Rig(tmp_path, tones()).running() as rig:
        rig.engine.switch(people := People(3, RATE))
        people.seat([0])
        page = visit(rig.server.link, ears=True)
        expect(page.locator(".turn small")).to_have_text(re.compile("[1-9]"))
        people.seat([None])
        expect(page.locator(".doing").last).to_have_text("No output")
        page.reload()
        expect(page.locator(".turn small")).to_have_text(re.compile("[1-9]"))
        assert len(page.evaluate(BARS, "spoke")) == 1 and page.evaluate(BARS, "ran")[0][0] > 0
        listen(page, "Talker 0").click()
    expect(page.locator("#state")).to_have_text("Reconnecting")
    with Rig(tmp_path, tones(TONES_HZ[::-1]), control={"port": rig.server.port}).running() as again:
        wait_until(lambda: list(sounding(page)) == [0, 1])
        (_, stopped), (started, _) = page.evaluate(BARS, "ran")
        assert stopped < started and page.evaluate(BARS, "former")[0][1] <= stopped
        again.engine.switch(Unmix(3, RATE, 1))
        again.server.attach(again.engine, again.settings)
        expect(page.locator(".lane")).to_have_count(2)


def test_a_stop_while_the_server_is_away_holds(visit, rig, tmp_path):
    page = visit(rig.server.link, ears=True)
    listen(page, "Talker 0").click()
    wait_until(lambda: list(sounding(page)) == [1, 0])
    rig.server.stop()
    expect(page.locator("#state")).to_have_text("Reconnecting")
    expect(page.locator(".doing").last).to_have_text("No audio")
    listen(page, "Talker 0").click()
    with Rig(tmp_path, tones(), control={"port": rig.server.port}).running():
        expect(page.locator(".level span").last).to_contain_text("dB")
        assert np.abs(browser.hear(page, RATE // 2)).max() < 1e-4


def test_a_method_is_described_before_it_is_taken_and_the_page_goes_on_meanwhile(visit, rig, monkeypatch):
    ready, switch = threading.Event(), rig.engine.switch
    monkeypatch.setattr(
        rig.engine, "switch", lambda *given, **named: ready.wait(60) and switch(*given, **named)
    )
    monkeypatch.setattr(find("newton"), "advice", lambda _: "Use room")
    page = visit(rig.server.link)
    expect(page.locator("option:checked")).to_have_text("room: voices in a room")
    page.get_by_label("Method").press("ArrowUp")
    expect(page.locator("#method-note")).to_contain_text("cannot separate voices in a room")
    assert page.locator("#toast").text_content() == ""
    page.get_by_role("button", name="Switch").click()
    rig.ask("/api/name", {"talker": 0, "name": "Ada"})
    expect(listen(page, "Ada")).to_be_visible()
    expect(page.locator("#toast")).to_contain_text("Starting newton")
    ready.set()
    expect(page.locator("#toast")).to_have_text("Switched to newton")
    expect(page.locator("#state")).to_have_text("Needs attention")
    expect(page.locator("#troubles")).to_contain_text("Use room")


def test_trouble_is_named_and_is_not_green(visit, tmp_path, monkeypatch):
    with Rig(tmp_path, tones()).running() as rig:
        page = visit(rig.server.link)
        expect(page.locator("#state")).to_have_attribute("data-tone", "good")
        expect(page.locator("#echo-row")).to_be_hidden()
        monkeypatch.setattr(Unmix, "echo_removed_db", 23.4, raising=False)
        expect(page.locator("#echo-row dd")).to_have_text("23dB")
        unstuck = threading.Event()
        rig.engine.call(lambda: unstuck.wait(60))
        expect(page.locator("#state")).to_have_text("Stalled")
        unstuck.set()
        monkeypatch.setattr(Unmix, "faults", {2: "silent"})
        expect(page.locator("#troubles")).to_contain_text("Mic 2: silent")
        expect(page.locator("#state")).to_have_attribute("data-tone", "warning")
        soundfile.write(tmp_path / "loud.wav", np.clip(10 * rig.mix, -1, 1), RATE)
        rig.path = tmp_path / "loud.wav"
        with rig.new_engine() as loud:
            loud.start()
            rig.server.attach(loud, rig.settings)
            expect(page.locator("#state")).to_have_text("Clipping")
            loud.add(Collector(connected=False, problem="cannot write a.wav: the disk is full"))
            expect(page.locator("#state")).to_have_text("Output down")
            expect(page.locator("#troubles")).to_contain_text("a.wav: the disk is full")
