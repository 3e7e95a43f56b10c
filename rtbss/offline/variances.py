"""The off-line methods of Pham and Cardoso. Each finds a square separating matrix."""

import numpy as np
from pydantic import Field

from rtbss.algebra.pham import joint_diagonalize
from rtbss.offline.recording import Recording
from rtbss.separators.options import Options


class BlockLikelihood(Options):
    """The block Gaussian likelihood, equation 11."""

    block_ms: float = Field(20, gt=0, le=60_000)
    """The length of the intervals within which variances count as constant."""

    def identify(self, recording: Recording, sources: int) -> np.ndarray:
        length = recording.span(self.block_ms, 4 * recording.channels)
        return _diagonalize(recording, np.ones(length), hop=length)


class MutualInformation(Options):
    """The Gaussian mutual information, equation 13, with a Hann kernel read every half of its width."""

    window_ms: float = Field(40, gt=0, le=60_000)
    """The full width of the kernel: the paper's M."""

    def identify(self, recording: Recording, sources: int) -> np.ndarray:
        length = recording.span(self.window_ms, 8 * recording.channels)
        return _diagonalize(recording, np.hanning(length + 2)[1:-1], hop=length // 2)


def _diagonalize(recording: Recording, kernel: np.ndarray, hop: int) -> np.ndarray:
    kernel = kernel / kernel.sum()
    covariances = []
    for windows in recording.windows(len(kernel), hop, most=(1 << 19) // recording.channels**2):
        windows = windows - (windows @ kernel)[..., None]  # a local mean leaves a silent source silent
        covariances.append((windows * kernel) @ windows.conj().swapaxes(1, 2))
    matrices = np.concatenate(covariances)
    if not matrices.any():
        return np.eye(recording.channels)
    # Pauses hold only background noise, which the model does not have.
    powers = np.einsum("lii->l", matrices).real
    weights = powers >= 0.01 * np.quantile(powers, 0.95)
    # Rows of pure noise never settle among themselves, so running out of sweeps deserves no warning.
    return joint_diagonalize(matrices, weights, tolerance=1e-9, max_sweeps=60, report=True)[0]
