import re

import numpy as np
import pytest
import soundfile
from helpers import refusal, rtbss


def si_sdr(truth, heard):
    share = np.corrcoef(truth, heard)[0, 1] ** 2
    return 10 * np.log10(share / (1 - share))


def test_the_demo_separates_prints_what_it_reached_and_overwrites_nothing(tmp_path):
    (tmp_path / "rtbss-demo").mkdir()
    done = rtbss("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "rtbss-demo-2"
    mix, truth = (soundfile.read(folder / name)[0] for name in ("mix.wav", "truth.wav"))
    printed = re.findall(r"(talker-\d\.wav).* (\S+) dB$", done.stdout, re.MULTILINE)
    assert len(printed) == 2 and (folder / "report.html").as_uri() in done.stdout
    carried, report = set(), (folder / "report.html").read_text()
    assert "voices are synthetic" in report
    for name, claimed in printed:
        gains = [
            si_sdr(voice, soundfile.read(folder / name)[0]) - si_sdr(voice, mix[:, 0]) for voice in truth.T
        ]
        assert float(claimed) == pytest.approx(max(gains), abs=0.06) and max(gains) > 8
        assert f">{claimed} dB<" in report.split('class="track"')[2 + int(name[7])]
        carried.add(np.argmax(gains))
    assert carried == {0, 1}
    assert "--force" in refusal("demo", "-o", folder)


def test_a_refused_demo_writes_nothing(tmp_path):
    flags = "-n", 3, "--channels", "0,2", "--method", "newton"
    assert "3 sources from 2 channels" in refusal("demo", *flags, cwd=tmp_path)
    assert not any(tmp_path.iterdir())
