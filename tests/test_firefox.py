"""A smoke test of the page and the report outside Chromium."""

import shutil

import browser
import numpy as np
import pytest
from web_rig import RATE, TONE, Rig, tones

from rtbss.reports.report import ReportOutput

pytestmark = pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr")

TOOLS = """
const find = (selector) => document.querySelector(selector);
const until = async (condition) => { while (!condition()) await new Promise((go) => setTimeout(go, 20)); };
"""
PAGE = """
const connect = AudioNode.prototype.connect, samples = new Float32Array(2048);
let ear;
AudioNode.prototype.connect = function (target, ...rest) {
  if (target instanceof AudioDestinationNode) connect.call(this, (ear = new AnalyserNode(this.context)));
  return connect.call(this, target, ...rest);
};
await until(() => find("[data-talker='1'] .listen"));
find("[data-talker='1'] .listen").click();
await until(() => (ear.getFloatTimeDomainData(samples), Math.max(...samples) > 0.15));
const picture = find("[data-talker='1'] canvas").getContext("2d");
await until(() => picture.getImageData(799, 0, 1, 160).data.some((value, at) => at % 4 == 3 && value > 200));
return [Math.max(...samples), find("#setup").textContent, getComputedStyle(picture.canvas).color];
"""
REPORT = """
const player = document.querySelectorAll("audio")[1];
document.querySelectorAll("button")[1].click();
await until(() => player.ended || player.error);
return [player.error?.message ?? null, player.duration];
"""


def test_the_page_and_the_report_play(tmp_path, pulse):
    """Firefox starts no sound without a card."""
    with ReportOutput(tmp_path / "a.html", RATE, 2, "a") as output:
        output.write(np.column_stack([tones(), tones().sum(1)]))
    with Rig(tmp_path, tones()).running() as rig:
        visits = [(rig.server.link, TOOLS + PAGE), ((tmp_path / "a.html").as_uri(), TOOLS + REPORT)]
        (peak, setup, colour), (error, seconds) = browser.in_firefox(tmp_path / "profile", visits, pulse.env)
    assert peak == pytest.approx(TONE, abs=0.05) and setup.startswith("2 talkers from 3 microphones")
    assert colour == "rgb(207, 80, 6)"
    assert error is None and seconds == pytest.approx(1, abs=0.15)
