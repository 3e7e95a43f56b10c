import base64
import io
import re
import shutil

import numpy as np
import pytest
import soundfile
from helpers import rtbss
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices
from rtbss.reports.activity import RttmOutput, Timeline
from rtbss.reports.report import ReportOutput

RATE = 16000
TURNS = [(1, 3, 0), (2, 5, 1), (6, 8, 0)]


def bursts():
    talkers = 1e-4 * np.random.default_rng(0).standard_normal((8 * RATE, 2), np.float32)
    for start, end, talker in TURNS:
        talkers[start * RATE : end * RATE, talker] *= 1000
    return talkers


def test_rttm_says_who_spoke_when(tmp_path):
    with RttmOutput(tmp_path / "a.rttm", RATE, 2, "team meeting") as output:
        output.write(bursts())
    rows = [line.split() for line in (tmp_path / "a.rttm").read_text().splitlines()]
    for row, (start, end, talker) in zip(rows, TURNS, strict=True):
        assert row[:3] + row[5:] == f"SPEAKER team_meeting 1 <NA> <NA> talker{talker} <NA> <NA>".split()
        assert float(row[3]) == pytest.approx(start, abs=0.05)
        assert float(row[3]) + float(row[4]) == pytest.approx(end, abs=0.35)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 8 * RATE), max_size=30))
def test_turns_do_not_depend_on_the_blocks(cuts):
    whole, cut = Timeline(RATE, 2), Timeline(RATE, 2)
    whole.write(bursts())
    for block in np.split(bursts(), sorted(cuts)):
        cut.write(block)
    assert cut.turns() == whole.turns()


@pytest.mark.parametrize("frames", [0, 3])
def test_a_report_of_next_to_nothing_is_a_whole_page(tmp_path, frames):
    with ReportOutput(tmp_path / "a.html", RATE, 2, "a") as output:
        output.write(np.zeros((frames, 3), np.float32))
    assert (tmp_path / "a.html").read_text().count("<audio") == 3


@pytest.mark.parametrize("command", ["replay", "separate"])
def test_the_commands_report_the_microphone_and_each_talker(tmp_path, command):
    scene = by_matrix(voices(2, seconds=4), RATE, [[1, 0.7], [0.5, 1]])
    scene.save(tmp_path)
    flags = "mix.wav -m newton -o out.wav --report a.html --activity a.rttm"
    done = rtbss(command, *flags.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    sounds = re.findall(r'data:audio/ogg;base64,([^"]+)', (tmp_path / "a.html").read_text())
    wanted = [scene.mix[:, 0], *soundfile.read(tmp_path / "out.wav")[0].T]
    for sound, track in zip(sounds, wanted, strict=True):
        assert np.corrcoef(soundfile.read(io.BytesIO(base64.b64decode(sound)))[0], track)[0, 1] > 0.98
    assert {line.split()[7] for line in (tmp_path / "a.rttm").open()} == {"talker0", "talker1"}


BRIGHTEST = """(image) => {
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    return [0.25, 0.75].map((across) => {
        const column = pen.getImageData(Math.round(across * image.naturalWidth), 0, 1, image.naturalHeight);
        const greens = [...column.data].filter((_, i) => i % 4 == 1), most = Math.max(...greens);
        return most > 100 ? 4000 * (1 - greens.indexOf(most) / greens.length) : 0;
    });
}"""


def test_the_page_shows_and_plays_by_itself(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    time = np.arange(40 * 8000) / 8000  # long enough for the picture's columns to merge
    tones = 0.3 * np.sin(2 * np.pi * np.outer(time, [1000, 3000])) * np.column_stack([time < 20, time > 20])
    title = "<b>$sound</b> & é"
    with ReportOutput(tmp_path / "a.html", 8000, 2, title) as output:
        output.write(np.column_stack([tones, tones.sum(1)]))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, seen = browser.new_page(), []
        page.on("request", lambda request: seen.append(request.url))
        page.on("pageerror", lambda error: seen.append(str(error)))
        page.goto((tmp_path / "a.html").as_uri())
        assert page.inner_text("h1") == title
        pitches = [image.evaluate(BRIGHTEST) for image in page.locator("img").all()]
        np.testing.assert_allclose(pitches, [[1000, 3000], [1000, 0], [0, 3000]], atol=70)
        page.locator(".track .plot").nth(1).click()
        page.wait_for_function("document.querySelectorAll('audio')[1].currentTime > 20.05")
        page.evaluate("document.querySelectorAll('audio')[2].play()")
        players = page.evaluate(
            "[...document.querySelectorAll('audio')].map(a => [a.paused, a.currentTime > 20])"
        )
        assert players == [[True, False], [True, True], [False, True]]
    assert [url for url in seen if not url.startswith("data:")] == [(tmp_path / "a.html").as_uri()]
