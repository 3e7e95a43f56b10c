"""Listening and looking on the page, in headless Chromium."""

import itertools
import os
import signal

import browser
import numpy as np
import pytest
from helpers import spawn, wait_until
from web_rig import RATE, TONES_HZ, People, Rig, listen, sounding, tones

from rtbss.lab.demo import PLACES, demo_scene
from rtbss.web.client import Client

expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=60_000)

# The share of a canvas that is painted, and the height of its brightest row.
INSPECT = """canvas => {
  const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const rows = new Array(height).fill(0);
  for (let pixel = 0; pixel < width * height; pixel++) rows[Math.floor(pixel / width)] += data[4 * pixel + 3];
  const ink = rows.reduce((a, b) => a + b);
  return [ink / (255 * width * height), 1 - rows.indexOf(Math.max(...rows)) / height];
}"""


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, tones()).running() as rig:
        yield rig


def likeness(heard, truth):
    """The highest correlation of `heard` with any stretch of the looped `truth`."""
    spectrum = np.fft.rfft(truth)
    products = np.fft.irfft(spectrum * np.fft.rfft(heard, len(truth)).conj())
    energies = np.fft.irfft(np.fft.rfft(truth**2) * np.fft.rfft(np.ones(len(heard)), len(truth)).conj())
    return (products / np.sqrt((energies + 1e-3) * (heard @ heard + 1e-9))).max()


def test_the_demo_draws_finds_and_plays_each_talker(visit, tmp_path):
    truth = demo_scene().truth.astype(float)
    with spawn(
        "demo", "--web", "--listen", "0", cwd=tmp_path, env=os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    ) as demo:
        link = demo.expect("#token=").split()[-1]
        client = Client(link.partition("/#")[0], tmp_path / "rtbss" / "token")
        page = visit(link, ears=True)
        wait_until(lambda: client.status()["frames"] > 6 * RATE)
        for canvas in page.locator("canvas").all():
            wait_until(lambda canvas=canvas: 0.01 < canvas.evaluate(INSPECT)[0] < 0.9, 30)

        people = []
        for found in client.status()["talkers"]:
            errors = [abs((found["direction"] - azimuth + 180) % 360 - 180) for azimuth, _ in PLACES[:2]]
            people.append(person := int(np.argmin(errors)))
            assert errors[person] < 15
            listen(page, found["name"]).click()

            def only_that_person(person=person):
                heard = browser.hear(page, RATE)
                return (
                    likeness(heard, truth[:, person]) > 0.85 and likeness(heard, truth[:, 1 - person]) < 0.4
                )

            wait_until(only_that_person, 60)
        assert sorted(people) == [0, 1]
        expect(page.locator("#compass .tag")).to_have_count(2)

        page.get_by_role("button", name="Reset").click()
        expect(page.locator("#toast")).to_contain_text("Forgot")
        assert client.status()["lost_frames"] == 0
        assert demo.finish(signal.SIGINT) == 0, demo.log


def test_what_plays_is_what_was_chosen_by_mouse_or_keyboard(visit, rig):
    page = visit(rig.server.link, ears=True)
    steps = [
        (listen(page, "Talker 0").click, [1, 0]),
        (page.locator(".picture").nth(2).click, [0, 1]),
        (lambda: page.keyboard.press("m"), [1, 1]),
        (lambda: page.keyboard.press("Escape"), [0, 0]),
        (lambda: page.keyboard.press("0"), [1, 0]),
        (lambda: listen(page, "Talker 0").press("Space"), [0, 0]),
        (lambda: [page.keyboard.press(key) for key in ("Tab", "Tab", "Tab", "Enter")], [0, 1]),
        (page.locator(".name").nth(1).click, [1, 0]),
        (lambda: page.keyboard.press("1"), [0, 1]),
        (lambda: page.get_by_label("Volume").fill("-20"), [0, 0.1]),
    ]
    for act, wanted in steps:
        act()
        wait_until(lambda wanted=wanted: list(sounding(page)) == wanted, 30, f"the tones at {wanted}")
    expect(listen(page, "Talker 1")).to_have_attribute("aria-pressed", "true")

    expect(page.locator(".name")).to_have_text(["Mixture", "Talker 0", "Talker 1"])

    heights = [canvas.evaluate(INSPECT)[1] for canvas in page.locator(".picture canvas").all()[1:]]
    np.testing.assert_allclose(heights, np.log1p(np.divide(TONES_HZ, 900)) / np.log1p(8000 / 900), atol=0.04)


def test_neither_switching_nor_a_stall_clicks(visit, tmp_path):
    with Rig(tmp_path, tones((100, 170))).running() as rig:
        page = visit(rig.server.link, ears=True)
        listen(page, "Talker 0").click()
        wait_until(lambda: browser.hear(page, 800).std() > 0.1)
        start = page.evaluate("heard.length")
        for key in "1m01m01":
            page.keyboard.press(key)
            browser.hear(page, 1234)
        page.evaluate("{ const end = performance.now() + 400; while (performance.now() < end); }")
        heard = browser.hear(page, page.evaluate("heard.length") - start + 5 * RATE // 2, start)
    assert np.mean(heard != 0) > 0.3 and np.mean(heard == 0) > 0.02  # it played, and it stalled
    # The tones' own second differences reach 0.0012, and a fade's corner 0.009; a cut gives up to 0.4.
    assert np.abs(np.diff(heard, 2)).max() < 0.015


def test_full_volume_lifts_a_quiet_talker_and_never_overloads(visit, tmp_path):
    bursts = np.column_stack([np.where(np.arange(RATE) % 4000 < 400, 1, 0.01), np.full(RATE, 0.01)])
    with Rig(tmp_path, tones() * bursts).running() as rig:
        page = visit(rig.server.link, ears=True)
        page.get_by_label("Volume").fill("30")
        listen(page, "Talker 1").click()
        wait_until(lambda: list(sounding(page)) == [0, 0.32])
        listen(page, "Talker 0").click()
        wait_until(lambda: np.abs(browser.hear(page, RATE // 2)).max() > 0.8)
        assert page.evaluate("heard.reduce((peak, sample) => Math.max(peak, Math.abs(sample)))") < 1


def test_people_appear_and_are_followed_from_output_to_output(visit, rig):
    rig.engine.switch(people := People(3, RATE))
    page = visit(rig.server.link, ears=True)
    expect(page.locator("#nobody")).to_be_visible()
    rig.ask("/api/mute", {})
    page.get_by_role("button", name="Unmute everyone").click()
    expect(page.locator("#silenced")).to_be_hidden()
    people.seat([1])
    listen(page, "Talker 0").click()
    for outputs, wanted in [([1], [0, 1]), ([None, 0, 1], [0, 0]), ([0, None, 1], [1, 0])]:
        people.seat(outputs)
        expect(page.locator(".turn")).to_have_count(len(outputs))
        wait_until(lambda wanted=wanted: list(sounding(page)) == wanted, 30, f"the tones at {wanted}")
    expect(page.locator(".doing")).to_have_text(["One bare microphone", "Speaking", "No output", "Speaking"])

    mute = page.get_by_role("button", name="Mute Talker 0")
    for muted, wanted in [(True, [0, 0]), (False, [1, 0])]:
        mute.click()
        expect(mute).to_have_attribute("aria-pressed", str(muted).lower())
        assert [talker["muted"] for talker in rig.status()["talkers"]] == [muted, False, False]
        wait_until(lambda wanted=wanted: list(sounding(page)) == wanted, 30, f"the tones at {wanted}")

    mute.click()
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#state")).to_have_text("Silenced")
    expect(page.locator(".turn span").first).to_have_text("An earlier talker")
    expect(page.locator("#silenced")).to_contain_text("was reset")


def test_the_controls_act_and_names_stay_text(visit, rig):
    page = visit(rig.server.link)
    page.get_by_role("switch", name="Freeze learning").press("Space")
    wait_until(lambda: rig.engine.separator.frozen)
    page.get_by_role("button", name="Reset").press("Enter")
    wait_until(lambda: rig.engine.separator.starts == 2)

    page.get_by_role("button", name="Rename Talker 0").click()
    page.keyboard.type("never mind")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Rename Talker 1").click()
    page.keyboard.insert_text("<img src=x>\t")
    page.keyboard.type("m1 & Zoë\n")
    names = ["Talker 0", "<img src=x> m1 & Zoë"]
    expect(page.locator(".turn span")).to_have_text(names)
    assert [talker["name"] for talker in rig.status()["talkers"]] == names
    assert page.locator("main img, .heard").count() == 0


def test_twelve_people_fit_a_phone_in_light_and_dark(visit, rig):
    rig.engine.switch(people := People(3, RATE, positions=[(0.03, 0), (0, 0.03), (-0.03, 0)]))
    people.seat([0, 1, *[None] * 10], directions := [0, 1, 2, 359, 90, 91, 93, 180, 180, 181, 225, 270])
    wait_until(lambda: len(rig.status()["talkers"]) == 12)
    for talker, name in enumerate(["W" * 200, "Alexandra Smith"]):
        rig.ask("/api/name", {"talker": talker, "name": name})
    page = visit(rig.server.link, viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    listen(page, "Talker 11").tap()
    expect(page.locator(".heard .name")).to_have_text("Talker 11")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    for name in page.locator("h3, .turn span").filter(has_text="Alexandra Smith").all():
        assert name.evaluate(
            "at => at.scrollWidth <= at.clientWidth && at.scrollHeight <= at.clientHeight + 2"
        )

    expect(page.locator("#compass .tag").nth(1)).to_have_text("Alexandra Smith")
    tags, compass = page.locator("#compass .tag").all(), page.locator("#compass").bounding_box()
    boxes = [tag.bounding_box() for tag in tags]
    assert len(boxes) == 12 and all(overlap(box, compass) > 0.95 for box in boxes)
    assert not any(overlap(*pair) for pair in itertools.combinations(boxes, 2))
    people.seat([0, 1, *[None] * 10], [320, *directions[1:]])
    radius = float(page.locator(".bearing circle").nth(7).get_attribute("cx"))
    degrees = f"trails => trails.map((trail) => Math.round(trail.getTotalLength() / {-radius} * 57.3))"
    assert wait_until(lambda: [n for n in page.locator(".trail").evaluate_all(degrees) if n]) == [40]

    page.get_by_role("button", name="Reset").tap()
    expect(page.locator("#toast")).to_be_in_viewport()
    expect(page.locator("#state")).to_be_in_viewport()
    assert overlap(page.locator("#toast").bounding_box(), page.locator(".top").bounding_box()) > 0.99
    for scheme, is_bright in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) > 128) == is_bright


def overlap(box, other):
    """The share of `box` that lies in `other`."""
    shares = [
        (min(box[at] + box[size], other[at] + other[size]) - max(box[at], other[at])) / box[size]
        for at, size in (("x", "width"), ("y", "height"))
    ]
    return np.maximum(shares, 0).prod()
