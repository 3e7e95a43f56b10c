import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rtbss.errors import RtbssError
from rtbss.settings import ConfigError, load, parse
from rtbss.settings.reader import MAX_CONFIG_BYTES

STORED = Path(__file__).parent / "data" / "config-v1.yaml"
PLAIN = "input:\n  device: Café mic\n  channels: [0, 1]\noutputs:\n  - file: a.wav\n    split: true\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("settings") / "c.yaml"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path)

    read.folder = path.parent
    return read


def mistakes(read, text):
    with pytest.raises(ConfigError) as caught:
        read(text)
    return [line.removeprefix(f"{read.folder}/c.yaml:") for line in str(caught.value).splitlines()]


def test_a_config_of_version_1_still_means_the_same():
    settings = load(STORED, thorough=False).model_dump(mode="json", exclude_unset=True)
    written = yaml.safe_load(STORED.read_text())
    for section, key in (
        (written["outputs"][0], "file"),
        (written["control"], "token_file"),
        (written["state"], "file"),
    ):
        section[key] = str(STORED.parent / section[key])
    written["outputs"][0]["keep"]["megabytes"] = 20000
    written["separator"]["options"] = {"latency_ms": "16"}
    assert settings == written


def test_a_config_of_version_1_is_still_feasible(read):
    assert read(STORED.read_bytes()).separator.sources == 2


def test_every_mistake_is_reported_with_its_line_its_key_and_a_remedy(read):
    found = mistakes(
        read,
        """\
input:
  device: mic
  samplerat: 48000
  channels: [0, 1]
  loop: yes
separator:
  sources: 13
  options: {latency: 4}
port: 80
outputs:
  - {device: spk, talkers: [0, 1], channels: [1]}
  - file: a.mp3
    rotate: {seconds: 10m}
    format: S16
  - file: b.wav
    file: c.wav
  - d.wav
control: {port: 70000}
array: {preset: respeaker}
state: {}
""",
    )
    expected = [
        ("3: input.samplerat:", "did you mean 'samplerate'?"),
        ("5: input.loop:", "is for a file"),
        ("7: separator.sources:", "13 sources: ask for 1 to 12"),
        ("8: separator.options.latency:", "did you mean 'latency_ms'?"),
        ("9: port:", "belongs in control"),
        ("11: outputs[0].channels:", "one channel for each talker"),
        ("12: outputs[1].file:", "end it in .wav"),
        ("13: outputs[1].rotate.seconds:", "without a unit"),
        ("14: outputs[1].format:", "did you mean 's16'?"),
        ("16: outputs[2].file:", "already set on line 15"),
        ("17: outputs[3]:", "'key: value' pairs"),
        ("18: control.port:", "65535 or less"),
        ("19: array.preset:", "did you mean 'respeaker-usb'?"),
        ("20: state.file:", "is missing"),
    ]
    assert len(found) == len(expected), found
    for line, (place, remedy) in zip(found, expected, strict=True):
        assert line.startswith(place) and remedy in line, line


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "input: is incomplete"),
        ("- a\n- b", "not a config"),
        ("input: {devce: mic}", "did you mean 'device'"),
        ("input: {device: a, file: stereo.wav}", "has both device and file"),
        ("input: {device: a}\noutputs: [{pipe: stdout, talkers: [x]}]", "talkers[0]: 'x' is not a whole"),
        ("input: {device: a, channels: 4}", "not a list"),
        ("input: {device: a, channels: [0]}", "2 to 16 microphones"),
        (f"input: {{device: a, channels: {list(range(17))}}}", "2 to 16 microphones"),
        ("input: {device: a, channels: [0, 0]}", "has 0 twice"),
        ("input: {device: a, channels: [0, -1]}", "input.channels[1]: '-1' is too small"),
        ("input: {device: ReSpeaker 4 Mic Array, channels: [1, 6]}", "no channel 6"),
        (
            "input: {device: ReSpeaker 4 Mic Array}\nseparator: {method: newton, sources: 5}",
            "from 4 channels",
        ),
        ("input: {pipe: stdin, samplerate: 8000}", "input.channel_count: is missing"),
        ("input: {pipe: stdin, samplerate: 8000, channel_count: 2, channels: [1, 2]}", "no channel 2"),
        ("input: {file: stereo.wav}\nseparator: {method: newton, sources: 3}", "from 2 channels"),
        ("input: {file: absent.wav}", "No such file"),
        ("input: {file: stereo.wav}\noutputs: [{file: ./stereo.wav}]", "same file as input.file"),
        ("input: {file: stereo.wav}\noutputs: [{file: stereo.wav/a.wav}]", "is not a folder"),
        ("input: {file: stereo.wav}\noutputs: [{device: spk}]", "add realtime: true"),
        ("input: {device: a}\noutputs: [{file: a.wav, split: true}, {file: a-1.wav}]", "same file as"),
        ("input: {device: a}\noutputs: [{file: a.wav, keep: {days: 1}}]", "add rotate"),
        ("input: {device: a}\noutputs: [{file: a.wav, rotate: {}}]", "seconds, megabytes"),
        ("input: {device: a}\noutputs: [{file: a.wav, rotate: {seconds: 1,5}}]", "'1,5' is not a number"),
        ("input: {device: a}\noutputs: [{file: a.wav, rotate: {seconds: .inf}}]", "not a number"),
        ("input: {device: a}\noutputs: [{file: a.flac, format: f32}]", "FLAC cannot hold"),
        ("input: {device: a}\noutputs: [{file: a.wav, talkers: [2]}]", "no talker 2"),
        ("input: {device: a}\noutputs: [{pipe: stdout}, {pipe: stdout}]", "already taken"),
        ("input: {device: a}\nseparator: {sources: two}\noutputs: [{pipe: stdout, talkers: [2]}]", "'two'"),
        ("input: {device: a}\nseparator: {method: rom}", "did you mean 'room'"),
        ("input: {device: a}\nseparator: {method: newton, sources: 2}\ntalkers: [a, b, c]", "3 of 2 sources"),
        ("input: {device: a, channels: [0, 1]}\narray: {preset: kinect}", "4 microphones, not 2"),
        ("input: {device: a, reference: default.monitor}", "{device: NAME}"),
        ("input: {device: a, reference: 4,5}", "as [4, 5]"),
        ("input: {device: a, reference: [4, x]}", "'x' is not a whole"),
        ("input: {device: a, reference: {devce: b}}", "did you mean 'device'"),
        ("input: {device: a, reference: {}}", "is incomplete"),
        ("input: {device: a, channels: [0, 1], reference: 1}", "both a microphone and a reference"),
        ("input: {device: ReSpeaker 4 Mic Array, reference: 6}", "no channel 6"),
        ("input: {file: stereo.wav, reference: {file: absent.wav}}", "No such file"),
        ("input: {device: a}\noutputs: [{activity: a.rttm, split: true}]", "this is an activity"),
        ("input: {device: a}\noutputs: [{activity: a.rttm, rotate: {megabytes: 1}}]", "by seconds"),
        ("input: {device: a}\noutputs: [{capture: a.wav}, {file: a.wav}]", "same file as outputs[0].capture"),
        ("input: {device: a}\noutputs: [{report: a.html}]", "when the input ends"),
        ("input: {device: a}\nversion: 2", "upgrade rtbss"),
        ("input: {device: “mic”}", "typographic quotes"),
        ('input: {device: a}\nstate: {file: "C:\\temp\\new"}', "single quotes"),
        ('input: {device: a}\nstate: {file: "C:\\Users"}', "single quotes"),
        ('input: {device: a}\n"\\ud800": 1', "half a character"),
        ('input: {device: "\\UFFFFFFFF"}', "single quotes"),
        ("input:\n\tdevice: a", "2: not YAML: found character '\\t' that cannot start any token: use spaces"),
        ("```yaml\ninput: {device: a}\n```", "backticks"),
        ("input: {device: a}\n---\ninput: {device: b}", "second ---"),
        ("input:\n  device: Café".encode("latin-1"), "2: not plain text"),
        ("input: " + "[" * 5000, "nested"),
        ("input: &loop {device: *loop}", "nested"),
        ("input: &loop {<<: *loop}", "nested"),
        ("#" * (MAX_CONFIG_BYTES + 1), "over the limit of 128 KiB"),
    ],
    ids=lambda value: re.sub(r"\W+", "-", str(value))[:40],
)
def test_one_mistake_gives_one_line(read, text, said):
    soundfile.write(read.folder / "stereo.wav", np.eye(2), 16000)
    found = mistakes(read, text)
    assert len(found) == 1 and said in found[0], found


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(" ", "\N{NO-BREAK SPACE}"),
        PLAIN.replace("true", "Yes").replace("[0, 1]", "['0', 01]"),
        f"---\n{PLAIN}separator:\n  # sources: 3\n...\n",
    ],
)
def test_files_as_people_save_them(read, saved):
    settings = read(saved)
    assert settings.input.device == "Café mic" and settings == read(PLAIN)


@pytest.mark.parametrize("name", ["no", "hw:1,0", "plughw:CARD=Array,DEV=0", "1", "1:30", "2027-01-02"])
def test_a_device_name_stays_text(read, name):
    assert read(f"input:\n  device: {name}").input.device == name
    assert read(f"input: {{device: {name}, samplerate: 16000}}").input.device == name


def test_numbers_and_paths(read, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = read(
        "input: {device: a}\nstate: {file: ~/s.npz}\n"
        "outputs: [{file: out/a.wav, rotate: {seconds: 6e1}, keep: {days: 1e-3}}]"
    )
    (output,) = settings.outputs
    assert (output.rotate.seconds, output.keep.days) == (60, 0.001)
    assert (output.file, settings.state.file) == (read.folder / "out/a.wav", tmp_path / "s.npz")


def test_anchors_and_merges(read):
    settings = read(
        "input: {device: a}\noutputs:\n- &first {file: a.wav, format: s16, split: true}\n"
        "- {<<: *first, file: b.wav, split: false}"
    )
    assert [(o.file.name, o.format, o.split) for o in settings.outputs] == [
        ("a.wav", "s16", True),
        ("b.wav", "s16", False),
    ]


def test_yaml_runs_no_code(read, tmp_path):
    found = mistakes(read, f"input: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    assert any("tag" in line for line in found) and not (tmp_path / "made").exists()


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_alias_bombs_are_refused(read, level):
    levels = [f"k{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 13)]
    (line,) = mistakes(read, "\n".join(["k0: &a0 {}", *levels]))
    assert "counting aliases" in line


def test_several_wrong_entries_in_a_list_hide_nothing_else(read):
    found = mistakes(read, "input: {device: a, loop: yes}\noutputs: [{pipe: stdout, talkers: [x, y]}, z]")
    keys = [line.split(": ")[1] for line in found]
    assert keys == ["input.loop", "outputs[0].talkers[0]", "outputs[0].talkers[1]", "outputs[1]"]


def test_flags_get_one_line():
    with pytest.raises(RtbssError, match=r"^input.samplerate: '4000' is too small: use 8000 or more$"):
        parse({"input": {"device": "mic", "samplerate": 4000, "block_frames": 1}})


words = st.text(
    st.characters(categories=["L", "N", "P", "S"], exclude_characters="“„‘"), min_size=1, max_size=20
)
valid = st.fixed_dictionaries(
    {
        "input": st.fixed_dictionaries(
            {"device": words | st.sampled_from(["no", "null", "~", "1e3", "hw:1,0"])},
            optional={
                "samplerate": st.integers(8000, 96000),
                "channels": st.lists(st.integers(0, 255), min_size=2, max_size=16, unique=True),
            },
        )
    },
    optional={
        "talkers": st.lists(words, max_size=2),
        "outputs": st.lists(
            st.fixed_dictionaries({"device": words}, optional={"buffer_ms": st.floats(1, 2000)}), max_size=3
        ),
        "control": st.fixed_dictionaries({}, optional={"port": st.integers(0, 65535)}),
    },
)


@given(valid, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_flags_and_yaml_build_the_same_settings(read, data, flow, encoding):
    settings = parse(data)
    assert (
        read(yaml.safe_dump(data, default_flow_style=flow, allow_unicode=True).encode(encoding)) == settings
    )
    assert read(json.dumps(settings.model_dump(mode="json"), ensure_ascii=False)) == settings


keys = st.sampled_from(sorted(set(re.findall(r"(\w+):", STORED.read_text()))))
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 20) | st.floats() | st.text(max_size=5) | keys,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
)


@given(st.data())
def test_any_value_anywhere_is_accepted_or_explained(read, data):
    config = place = yaml.safe_load(STORED.read_text())
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not isinstance(place[key], dict | list) or data.draw(st.booleans()):
            break
        place = place[key]
    place[key] = data.draw(anything)
    text = yaml.safe_dump(config)
    try:
        read(text)
    except ConfigError as error:
        for line in str(error).split("\n"):
            assert 1 <= int(re.fullmatch(r".*c\.yaml:(\d+): \S+: .+", line)[1]) <= text.count("\n")
