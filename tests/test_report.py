import base64
import io
import re

import numpy as np
import pytest
import soundfile
from helpers import rtbss

from rtbss.audio.base import NamedTurn
from rtbss.lab.simulate import by_matrix
from rtbss.lab.voices import voices
from rtbss.reports.report import ReportOutput, add_gains
from rtbss.reports.rttm import RttmOutput

RATE = 16000
BRIGHTEST = """(image) => {
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    return [0.25, 0.75].map((across) => {
        const column = pen.getImageData(Math.round(across * image.naturalWidth), 0, 1, image.naturalHeight);
        const greens = [...column.data].filter((_, i) => i % 4 == 1), most = Math.max(...greens);
        return most > 100 ? 4000 * (1 - greens.indexOf(most) / greens.length) : 0;
    });
}"""


# The pitch that the playing track sounds at, and where its playhead is.
PITCH = """async () => {
    const player = document.querySelector("audio:not([hidden])");
    window.context ??= new AudioContext();
    player.ear ??= context.createMediaElementSource(player).connect(new AnalyserNode(context));
    for (const settled = player.currentTime + 0.25; player.currentTime < settled; ) {
        await new Promise(requestAnimationFrame);
    }
    const levels = new Float32Array(player.ear.frequencyBinCount);
    Object.assign(player.ear, { smoothingTimeConstant: 0 }).getFloatFrequencyData(levels);
    const hertz = (levels.indexOf(Math.max(...levels)) * context.sampleRate) / player.ear.fftSize;
    return [hertz, player.currentTime];
}"""


def report(path, tracks, sources, turns=(), rate=RATE, title="a"):
    with ReportOutput(path, rate, sources, title) as output:
        for block in np.array_split(tracks, 50):
            output.write(block)
        for turn in turns:
            output.note(NamedTurn(*turn))
    return path


def sounds(path):
    found = re.findall(r'data:audio/mpeg;base64,([^"]+)', path.read_text())
    return [soundfile.read(io.BytesIO(base64.b64decode(sound))) for sound in found]


def test_rttm_says_who_spoke_when(tmp_path):
    with RttmOutput(tmp_path / "a.rttm", "team meeting") as output:
        output.note(NamedTurn(2, 3.5, 1))
        output.note(NamedTurn(1, 5, 0))
    assert (tmp_path / "a.rttm").read_text().splitlines() == [
        "SPEAKER team_meeting 1 1.000 4.000 <NA> <NA> talker0 <NA> <NA>",
        "SPEAKER team_meeting 1 2.000 1.500 <NA> <NA> talker1 <NA> <NA>",
    ]


@pytest.mark.parametrize("frames", [0, 3])
def test_a_report_of_next_to_nothing_is_a_whole_page(tmp_path, frames):
    page = report(tmp_path / "a.html", np.zeros((frames, 3)), 2).read_text()
    assert page.count("<audio") == 3 and "Nobody spoke" in page


@pytest.mark.parametrize("rate", [8000, 12_345, 44_100, 96_000])
def test_the_sound_keeps_its_time_and_pitch_at_any_rate(tmp_path, rate):
    def sweep(rate):
        return 0.3 * np.sin(2 * np.pi * 500 * (np.arange(2 * rate) / rate) ** 2)

    heard, heard_rate = sounds(report(tmp_path / "a.html", np.tile(sweep(rate)[:, None], 2), 1, rate=rate))[1]
    assert len(heard) / heard_rate == pytest.approx(2, abs=0.01)
    assert np.corrcoef(heard[:heard_rate], sweep(heard_rate)[:heard_rate])[0, 1] > 0.98


@pytest.mark.parametrize("command", ["replay", "separate"])
def test_the_commands_report_the_first_microphone_that_works_and_each_talker(tmp_path, command):
    mix = np.pad(by_matrix(voices(2, seconds=4), RATE, [[1, 0.7], [0.5, 1]]).mix, ((0, 0), (1, 0)))
    soundfile.write(tmp_path / "mix.wav", mix, RATE, "FLOAT")
    flags = "mix.wav -m newton -n 2 -o out.wav --report a.html --activity a.rttm"
    done = rtbss(command, *flags.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    wanted = [mix[:, 1], *soundfile.read(tmp_path / "out.wav")[0].T]
    for (sound, _), track in zip(sounds(tmp_path / "a.html"), wanted, strict=True):
        assert np.corrcoef(sound, track)[0, 1] > 0.98
    rows = [line.split() for line in (tmp_path / "a.rttm").open()]
    spoken = [sum(float(row[4]) for row in rows if row[7] == f"talker{k}") for k in range(2)]
    shown = re.findall(r"speaks for ([\d.]+) s", (tmp_path / "a.html").read_text())
    assert min(spoken) > 1 and list(map(float, shown)) == pytest.approx(spoken, abs=0.06)


def test_the_page_shows_people_pictures_and_gains_even_on_a_phone(visit, tmp_path):
    time = np.arange(40 * 8000) / 8000  # long enough for the picture's columns to merge
    tones = 0.3 * np.sin(2 * np.pi * np.outer(time, [1000, 3000])) * np.column_stack([time < 20, time > 20])
    text = "<b>$sound</b> <!-- gain 0 --> & " + "é" * 80
    turns = [(0, 8, 0, 0, text), (10, 20, 0, 0, text), (20, 25, 1, 1), (25, 40, 2, 1)]
    path = report(tmp_path / "a.html", np.column_stack([tones, tones.sum(1)]), 2, turns, 8000, text)
    add_gains(path, {0: 12.34, 1: -1}, text)
    page = visit(path.as_uri(), viewport={"width": 320, "height": 640})
    assert page.locator("h1, .explanation").all_text_contents() == [text, text]
    assert page.locator(".lane span").all_text_contents() == [text, "Talker 1", "Talker 2"]
    assert page.locator(".lane small").all_text_contents() == ["18 s", "5 s", "15 s"]
    assert page.locator(".track h2").all_text_contents() == ["Mixture", text, "Output 1"]
    assert page.locator(".track p").last.text_content() == "Talker 1, Talker 2"
    assert page.locator(".gain").all_text_contents() == ["+12.3 dB", "-1.0 dB"]
    pitches = [image.evaluate(BRIGHTEST) for image in page.locator("img").all()]
    np.testing.assert_allclose(pitches, [[1000, 3000], [1000, 0], [0, 3000]], atol=70)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_sound_is_at_the_playhead_after_any_seek_or_switch(visit, tmp_path):
    time = np.arange(20 * RATE) / RATE
    clock = 0.3 * np.sin(2 * np.pi * (500 * time + 150 * time**2))  # 300 Hz higher each second
    page = visit(report(tmp_path / "a.html", np.tile(clock[:, None], 3), 2, [(0, 9, 0, 0)]).as_uri())
    player = page.locator("audio:visible")

    def check(name, at_least):
        hertz, playhead = page.evaluate(PITCH)
        assert player.get_attribute("aria-label") == name and at_least < playhead < at_least + 4
        assert (hertz - 500) / 300 == pytest.approx(playhead, abs=0.2)
        return playhead

    for plot, name, share in [(0, "Mixture", 0.7), (2, "Talker 0", 0.43), (0, "Talker 0", 0.1)]:
        box = page.locator(".plot").nth(plot).bounding_box()
        page.locator(".plot").nth(plot).click(position={"x": share * box["width"], "y": 5})
        check(name, 20 * share)
    player.evaluate("player => void Object.assign(player, { currentTime: 11, volume: 0.25 })")
    playhead = check("Talker 0", 11)
    page.get_by_role("button", name="Play Output 1").click()
    check("Output 1", playhead)
    states = page.evaluate("[...document.querySelectorAll('audio')].map((each) => each.paused)")
    assert states == [True, True, False] and player.evaluate("player => player.volume") == 0.25
