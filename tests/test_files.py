"""Sound files as they really come, and as we leave them."""

import io
import os
import shutil
import struct
import subprocess
import threading

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile
from stand_ins import noise

from rtbss import RtbssError
from rtbss.audio import wav
from rtbss.audio.pipes import open_recording
from rtbss.audio.track import open_track
from rtbss.audio.writing import FileOutput

AUDIO = noise(20_001, 3)
FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *((kind, "PCM_24") for kind in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "CAF")),
]


def encoded(kind="WAV", subtype="PCM_16", audio=AUDIO):
    data = io.BytesIO()
    soundfile.write(data, audio, 8000, subtype, format=kind)
    return data.getvalue()


def read(*paths, **options):
    with open_recording(paths, **options) as source:
        source.start()
        blocks = [source._nothing()]
        while (block := source.read()) is not None:
            blocks.append(block)
        return np.concatenate(blocks)


def saved(path, data):
    path.write_bytes(data)
    return path


def piped(path, data):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(data,), daemon=True).start()
    return path


def with_sizes(data, riff, audio):
    start = data.index(b"data")
    return (
        data[:4]
        + struct.pack("<I", riff)
        + data[8 : start + 4]
        + struct.pack("<I", audio)
        + data[start + 8 :]
    )


@pytest.mark.parametrize("way", [saved, piped])
@pytest.mark.parametrize(("kind", "subtype"), FORMATS)
def test_every_format_gives_the_same_audio(tmp_path, kind, subtype, way):
    assert np.array_equal(read(way(tmp_path / "réunion n° 1", encoded(kind, subtype))), AUDIO)


@pytest.mark.parametrize("way", [saved, piped])
@pytest.mark.parametrize("sizes", [(36, 0), (0, 0), (2**32 - 1, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)])
def test_a_header_that_was_never_finished_is_read_to_the_end(tmp_path, sizes, way):
    assert np.array_equal(read(way(tmp_path / "in.wav", with_sizes(encoded(), *sizes))), AUDIO)


@pytest.mark.parametrize("way", [saved, piped])
@pytest.mark.parametrize("frames", [0, 1, 500])
def test_a_chunk_after_the_audio_is_not_taken_for_audio(tmp_path, frames, way):
    data = encoded(audio=AUDIO[:frames]) + b"LIST\x0c\0\0\0INFOabcdefgh"
    data = with_sizes(data, len(data) - 8, 6 * frames)
    assert np.array_equal(read(way(tmp_path / "in.wav", data)), AUDIO[:frames])


def test_a_wav_whose_size_wrapped_at_4_gib_has_its_whole_length(tmp_path):
    path = saved(tmp_path / "in.wav", encoded(audio=AUDIO[:, :2]))
    os.truncate(path, path.stat().st_size + 2**32)
    with open_recording([path]) as source:
        assert source.frames == len(AUDIO) + 2**30
        assert np.array_equal(source.read()[:1000], AUDIO[:1000, :2])


def before_the_error(path):
    blocks = []
    with open_recording([path]) as source, pytest.raises(RtbssError, match="cut off after"):
        source.start()
        while (block := source.read()) is not None:
            blocks.append(block)
    return np.concatenate(blocks)


@pytest.mark.parametrize("way", [saved, piped])
@pytest.mark.parametrize("kind", ["WAV", "RF64", "FLAC", "AIFF", "W64", "CAF"])
def test_a_cut_off_file_gives_what_is_there_and_then_an_error(tmp_path, kind, way):
    data = encoded(kind)
    audio = before_the_error(way(tmp_path / "in", data[: len(data) * 3 // 4 + 1]))
    assert len(audio) > 12_000 and np.array_equal(audio, AUDIO[: len(audio)])


@pytest.mark.parametrize("place", [0.02, 0.07, 0.5])
def test_a_damaged_flac_loses_little_and_keeps_its_time(tmp_path, caplog, place):
    whole = noise(80_000, 3)
    data = bytearray(encoded("FLAC", audio=whole))
    start = int(place * len(data))
    data[start : start + 4] = b"oops"
    audio = read(saved(tmp_path / "in.flac", data))
    wrong = (audio != whole).any(axis=1)
    assert 0 < wrong.sum() <= 4096 * (2 if place == 0.07 else 1)  # there, the next frame comes one early
    assert caplog.text.count("is damaged") == 1


@pytest.mark.parametrize(("kind", "subtype"), [("FLAC", "PCM_24"), ("CAF", "FLOAT"), ("W64", "PCM_32")])
def test_many_channels_keep_their_order(tmp_path, kind, subtype):
    audio = noise(5000, 8 if kind == "FLAC" else 16)
    assert np.array_equal(read(saved(tmp_path / "in", encoded(kind, subtype, audio))), audio)


@pytest.mark.parametrize("way", [saved, piped])
def test_a_big_endian_wav(tmp_path, way):
    data = io.BytesIO()
    soundfile.write(data, AUDIO, 8000, "PCM_24", "BIG", "WAV")
    assert np.array_equal(read(way(tmp_path / "in.wav", data.getvalue())), AUDIO)


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
# Quiet and then loud, so that a length guessed from the opening's bit rate is wrong.
TONES = np.sin(2 * np.pi * np.outer(np.arange(32_000) / 8000, [300, 700])) * 0.3
TONES[16_000:] += noise(16_000, 2) / 8


def converted(folder, flags):
    """TONES as FFmpeg's own program writes them, to a file or to a pipe."""
    command = ["ffmpeg", "-v", "error", "-y", "-i", "-", *flags.split()]
    done = subprocess.run(command, input=encoded(audio=TONES), cwd=folder, stdout=subprocess.PIPE, check=True)
    return done.stdout or (folder / command[-1]).read_bytes()


def pitches(audio, seconds):
    return np.abs(np.fft.rfft(audio, axis=0)).argmax(axis=0) / seconds


@needs_ffmpeg
@pytest.mark.parametrize(
    "flags",
    [
        "-q:a 2 -f mp3 -",
        "-f aiff -",
        "-f w64 -",
        "phone.m4a",
        "call.webm",
        "-f lavfi -i color=s=16x16:d=6:r=2 -c:v mpeg4 longer-video.mp4",
        "-f lavfi -i color=s=16x16:d=6:r=2 -c:v mpeg4 longer-video.mkv",
    ],
)
def test_what_phones_cameras_and_pipes_make_is_read_whole(tmp_path, flags):
    path = saved(tmp_path / "in", converted(tmp_path, flags))
    audio, rate = read(path), open_track(path).samplerate
    assert 4 <= len(audio) / rate < 4.3
    assert pitches(audio[rate : 2 * rate], 1).tolist() == [300, 700]


@needs_ffmpeg
@pytest.mark.parametrize("parts", [("a.mp3", "b.mp3"), ("a.mp3", "-ar 16000 b.mp3"), ("a.ogg", "b.ogg")])
def test_joined_files_are_read_whole(tmp_path, parts):
    audio = read(saved(tmp_path / "in", b"".join(converted(tmp_path, flags) for flags in parts)))
    assert 8 <= len(audio) / 8000 < 8.5
    assert pitches(audio[-32_000:-24_000], 1).tolist() == [300, 700]


@needs_ffmpeg
@pytest.mark.parametrize("flags", ["a.mp3", "a.ogg", "a.webm", "-movflags faststart a.m4a"])
def test_a_compressed_file_that_ends_early_is_an_error(tmp_path, flags):
    data = converted(tmp_path, flags)
    assert len(before_the_error(saved(tmp_path / "in", data[: len(data) * 3 // 4]))) > 8000


@needs_ffmpeg
def test_a_playlist_opens_no_other_file(tmp_path):
    converted(tmp_path, "other.aac")
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.aac\n#EXT-X-ENDLIST\n"
    with pytest.raises(RtbssError, match="no sound or video file"):
        read(saved(tmp_path / "list.m3u8", playlist))


def test_a_float_wav_counts_its_frames_in_a_fact_chunk(tmp_path):
    with FileOutput(tmp_path / "out.wav", 8000, 3) as output:
        output.write(AUDIO)
    assert struct.pack("<4sII4s", b"fact", 4, len(AUDIO), b"data") in (tmp_path / "out.wav").read_bytes()


def test_one_mono_file_per_microphone(tmp_path, caplog):
    paths = [saved(tmp_path / f"{n}.wav", encoded(audio=AUDIO[: len(AUDIO) - n, n])) for n in range(3)]
    expected = AUDIO.copy()
    expected[-1:, 1] = expected[-2:, 2] = 0
    assert np.array_equal(read(*paths, channels=[2, 1]), expected[:, [2, 1]])
    assert "differ in length" in caplog.text
    soundfile.write(paths[1], AUDIO[:, 1], 16_000)
    with pytest.raises(RtbssError, match="16000 Hz"):
        read(*paths)


def test_a_loop_has_no_seam(tmp_path):
    with open_recording([saved(tmp_path / "in.flac", encoded("FLAC"))], loop=True) as source:
        audio = np.concatenate([source.read() for _ in range(6)])
    assert np.array_equal(audio, np.tile(AUDIO, (3, 1)))


@pytest.mark.parametrize("gain", [1, -1, 0.7])
def test_channels_that_part_only_at_the_end_are_not_copies(tmp_path, gain):
    audio = AUDIO[:, [0, 0]] * [1, gain]
    with pytest.raises(RtbssError, match="nothing to separate"):
        read(saved(tmp_path / "same.wav", encoded(audio=audio)))
    audio[-1, 1] = 0.5
    assert read(saved(tmp_path / "other.wav", encoded(audio=audio))) == pytest.approx(audio, abs=1e-4)


@pytest.mark.parametrize("ending", [".wav", ".w64", ".caf", ".aiff"])
@pytest.mark.parametrize("format", ["s16", "s24", "s32", "f32"])
def test_a_recording_is_whole_after_every_write(tmp_path, ending, format):
    path = tmp_path / f"out{ending}"
    with FileOutput(path, 8000, 3, format=format) as output:
        for start in range(0, 303, 101):
            output.write(AUDIO[start : start + 101])
            assert np.array_equal(soundfile.read(path)[0], AUDIO[: start + 101])


@pytest.mark.parametrize("name", ["out.wav", "out.flac", "out.aiff"])
@pytest.mark.parametrize("format", ["s16", "s24"])
def test_integer_samples_saturate_and_are_counted(tmp_path, name, format):
    with FileOutput(tmp_path / name, 8000, 1, format=format) as output:
        output.write(np.float32([[1.5], [-7], [1], [0.5]]))
    assert soundfile.read(tmp_path / name)[0] == pytest.approx([1, -1, 1, 0.5], abs=1e-4)
    assert output.clipped == 2


def test_a_wav_that_outgrows_4_gib_becomes_rf64(tmp_path):
    path, silent = tmp_path / "long.wav", 2**29 - 1000
    with path.open("wb", buffering=0) as file:
        writer = wav.WavWriter(file, 8000, 2, "f32")
        writer._size = 8 * silent  # a hole in the file stands for the first 18 hours
        writer.write(AUDIO[:500, :2])
        assert soundfile.info(path).format == "WAV"
        writer.write(AUDIO[500:, :2])
    assert soundfile.info(path).format == "RF64"
    assert np.array_equal(soundfile.read(path, start=silent)[0], AUDIO[:, :2])
    assert np.array_equal(scipy.io.wavfile.read(path, mmap=True)[1][silent:], AUDIO[:, :2])
