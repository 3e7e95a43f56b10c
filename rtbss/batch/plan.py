"""Which files `rtbss separate` reads and writes.

The output decides, never the inputs' contents: a file takes one recording, whose inputs are its
microphones, and a folder takes one recording for each input.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rtbss import limits
from rtbss.audio.pipes import input_path
from rtbss.audio.reading import name_files
from rtbss.audio.writing import explained, split_paths
from rtbss.errors import RtbssError


@dataclass(frozen=True)
class Files:
    inputs: tuple[Path, ...]
    output: Path
    report: Path | None = None
    activity: Path | None = None
    reference: Path | None = None
    one_of_many: bool = False

    @property
    def name(self) -> str:
        return name_files(self.inputs)

    def absolute(self) -> Files:
        """For a process that has another working folder."""
        others = (path and path.absolute() for path in (self.report, self.activity, self.reference))
        report, activity, reference = others
        inputs = tuple(map(Path.absolute, self.inputs))
        return Files(inputs, self.output.absolute(), report, activity, reference, self.one_of_many)


def plan(
    inputs: Sequence[Path],
    output: str,
    report: str | None = None,
    activity: str | None = None,
    reference: Path | None = None,
    split: bool = False,
) -> list[Files]:
    """The files of each recording. Makes the folders that they go in, unless it refuses."""
    recordings = [(path,) for path in inputs] if _is_folder(output) else [tuple(inputs)]
    if reference and len(recordings) > 1:
        raise RtbssError(
            f"{reference} is one reference, for {len(recordings)} recordings: give one at a time"
        )
    names = _names([recording[0] for recording in recordings])

    def place(target: str, name: Path, suffix: str) -> Path:
        if _is_folder(target):
            return Path(target, f"{name}{suffix}")
        if len(recordings) > 1:
            raise RtbssError(f"{target} is one file, for {len(recordings)} recordings: name a folder instead")
        return Path(target)

    planned = [
        Files(
            recording,
            place(output, name, ".wav"),
            place(report, name, ".html") if report else None,
            place(activity, name, ".rttm") if activity else None,
            reference,
            one_of_many=len(recordings) > 1,
        )
        for recording, name in zip(recordings, names, strict=True)
    ]
    _refuse_clashes(planned, split)
    for target in filter(_is_folder, filter(None, (output, report, activity))):
        for folder in {Path(target, name).parent for name in names}:
            with explained(folder):
                folder.mkdir(parents=True, exist_ok=True)
    return planned


def _is_folder(target: str) -> bool:
    return target.endswith(("/", os.sep)) or os.path.isdir(target) or not Path(target).suffix  # noqa: PTH112


def _names(paths: list[Path]) -> list[Path]:
    """Each file's name without its ending. If any two are alike, all keep the folders that differ."""
    if len({path.stem.casefold() for path in paths}) == len(paths):
        return [Path(path.stem or "talkers") for path in paths]
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their own names)
    shared = os.path.commonpath([path.parent for path in whole])
    return [path.parent.relative_to(shared) / path.stem for path in whole]


def _refuse_clashes(planned: list[Files], split: bool) -> None:
    read = {
        _identity(input_path(path)) for files in planned for path in (*files.inputs, files.reference) if path
    }
    written: dict[object, Files] = {}
    for files in planned:
        audio = split_paths(files.output, limits.MAX_CHANNELS) if split else [files.output]
        for path in filter(None, [*audio, files.report, files.activity]):
            identity = _identity(path)
            if identity in read:
                raise RtbssError(f"{path} is an input: write to another place")
            if (other := written.get(identity)) is files:
                raise RtbssError(f"{path} is named as an output twice: give each its own file")
            if other:
                raise RtbssError(
                    f"{other.inputs[0]} and {files.inputs[0]} would both be written to {path}: "
                    "leave one out, or rename it"
                )
            written[identity] = files


def _identity(path: Path) -> object:
    """The same for all the names of one file, whether or not it exists yet."""
    try:
        found = path.stat()
    except OSError:
        return os.path.realpath(path).casefold()
    return found.st_dev, found.st_ino
