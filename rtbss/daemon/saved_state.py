"""What the separator learned, kept across restarts: a NumPy .npz archive of plain arrays and a header."""

import io
import itertools
import json
import logging
import math
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.daemon.disk import replace_file
from rtbss.daemon.mutes import TAGS
from rtbss.engine import Tags
from rtbss.errors import RtbssError
from rtbss.separators.base import Separator

VERSION = 2
"""Format 1 differs only in the arrays of `room`, which migrates them itself."""
MAX_BYTES = 256_000_000
_HEADER = "rtbss-state.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """What a state is good for."""

    method: str
    samplerate: int
    channels: list[int]
    sources: int


class Learned(NamedTuple):
    setup: Setup
    arrays: Mapping[str, np.ndarray]
    tags: Tags
    """Of the people whom those arrays describe."""


def save(path: Path, learned: Learned) -> None:
    header = {
        "version": VERSION,
        **asdict(learned.setup),
        "tags": TAGS.dump_python(learned.tags, mode="json"),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header))
        for name, array in learned.arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.asarray(array), version=(1, 0), allow_pickle=False)
    replace_file(path, buffer.getvalue())


def restore(path: Path, setup: Setup, separator: Separator) -> Tags | None:
    """Start `separator` from the file, and give its tags. One that is corrupt or unfit is set aside."""
    try:
        if not (learned := read(path, setup)).arrays:
            return None
        separator.restore(learned.arrays)
    except FileNotFoundError:
        return None
    except OSError as error:
        log.warning("cannot read the saved state %s: %s; learning afresh", path, error.strerror)
        return None
    except Exception as error:  # whatever a method makes of odd arrays, the daemon starts
        separator.reset()
        set_aside(path, str(error))
        return None
    log.info("resuming with what was learned before, from %s", path)
    return learned.tags


def set_aside(path: Path, reason: str) -> None:
    names = (path.with_name(f"{path.name}.rejected-{number}") for number in itertools.count(1))
    try:
        fate = f"set aside as {path.rename(next(name for name in names if not name.exists())).name}"
    except OSError as error:
        fate = f"it cannot be set aside ({error.strerror})"
    log.warning("the saved state %s is of no use (%s); %s", path, reason, fate)


def read(path: Path, setup: Setup) -> Learned:
    with path.open("rb") as file:
        content = file.read(min(path.stat().st_size, MAX_BYTES))
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > len(content):
                raise ValueError("it claims more than it holds")
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("it is compressed")
            _check_header(header := json.loads(archive.read(_HEADER)), setup)
            names = [name for name in archive.namelist() if name != _HEADER]
            arrays = {name.removesuffix(".npy"): _array(archive.read(name)) for name in names}
            return Learned(setup, arrays, TAGS.validate_python(header.get("tags", {})))
    except RtbssError:
        raise
    except Exception as error:  # zipfile and NumPy report damage in a dozen ways
        raise RtbssError(f"it is corrupt: {str(error)[:100]!r}") from None


def _check_header(header: dict, setup: Setup) -> None:
    if header["version"] not in range(1, VERSION + 1):
        raise RtbssError(f"it has format {header['version']!r:.20}, and this rtbss reads 1 to {VERSION}")
    for name, value in asdict(setup).items():
        if header[name] != value:
            raise RtbssError(f"it was saved with {name} {header[name]!r:.80}, not {value!r}")


def _array(content: bytes) -> np.ndarray:
    """Only numbers, and only as many as the bytes hold, whatever the array's header claims."""
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds {dtype}, not numbers")
    array = np.frombuffer(content, dtype, math.prod(shape), file.tell())
    if not np.isfinite(array).all():
        raise ValueError("it holds NaN or infinity")
    return array.reshape(shape, order="F" if fortran_order else "C").copy()
