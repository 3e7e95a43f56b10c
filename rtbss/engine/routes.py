"""Which audio goes to which output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtbss.audio.base import Input, Output, choose_channels
from rtbss.audio.writing import refuse_input, same_file
from rtbss.errors import RtbssError


@dataclass(frozen=True)
class Route:
    """What an output receives: a column for each of `talkers`, then one for each of `microphones`."""

    output: Output
    talkers: Sequence[int] | None = None
    """The separator's outputs. None means all. One that a later separator lacks is silent."""
    microphones: Sequence[int] = ()
    """Columns of the input, where the references follow the microphones."""
    samplerate: int | None = None
    """The rate at which the output wants it, if that is not the input's."""

    def select(self, talkers: np.ndarray, microphones: np.ndarray) -> np.ndarray:
        every = list(range(talkers.shape[1]))
        wanted = every if self.talkers is None else list(self.talkers)
        if not self.microphones and wanted == every:
            return talkers
        # Column by column, since `take` and `hstack` give up the interpreter lock.
        block = np.zeros((len(talkers), len(wanted) + len(self.microphones)), np.float32)
        for column, talker in enumerate(wanted):
            if talker < talkers.shape[1]:
                block[:, column] = talkers[:, talker]
        for column, microphone in enumerate(self.microphones, len(wanted)):
            block[:, column] = microphones[:, microphone]
        return block


def check_routes(added: Sequence[Route], kept: Sequence[Route], input: Input, sources: int) -> None:
    taken = [path for route in kept for path in route.output.paths]
    for route in added:
        if beyond := [talker for talker in route.talkers or () if not 0 <= talker < sources]:
            raise RtbssError(
                f"there is no talker {beyond[0]}: they are 0 to {sources - 1}; ask for more sources"
            )
        choose_channels(input.name, input.channels + input.references, route.microphones)
        for path in route.output.paths:
            refuse_input(path, input.paths)
            if any(same_file(path, other) for other in taken):
                raise RtbssError(f"{path} is named as an output twice: give each its own file")
            taken.append(path)
