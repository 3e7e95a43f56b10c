"""`gradient`: the stochastic relative gradient. Pham and Cardoso, section 3.2a."""

from rtbss.separators.instantaneous.stochastic import Stochastic


class Gradient(Stochastic):
    """B ← B − λ G B, with the diagonal of G set to zero as in the paper's experiments."""

    rectified = False
