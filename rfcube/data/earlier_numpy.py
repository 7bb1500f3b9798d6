"""The draws of NumPy before 2.5, so that fibres that were stored with it can still grow.

NumPy 2.5 corrected a term in its binomial sampler, which changed most large samples. `RandomState`
keeps the earlier term. It rounds differently in binomials of very many trials and a small mean, so
a sample that is drawn this way must still be checked against its fingerprint.
"""

from typing import Any

import numpy as np


class EarlierSeed(int):
    """A seed whose sample is to be drawn as NumPy did before 2.5."""


class EarlierBinomials(np.random.Generator):
    """Cases with one outcome are passed over, since `RandomState` would spend a draw on each."""

    def binomial(self, n: Any, p: Any) -> Any:
        n, p = np.broadcast_arrays(n, p)
        counts, drawn = np.zeros(n.shape, np.int64), (n > 0) & (p > 0)
        counts[drawn] = np.random.RandomState(self.bit_generator).binomial(n[drawn], p[drawn])
        return counts[()]

    def multinomial(self, n: Any, pvals: Any) -> Any:
        frozen, totals = np.random.RandomState(self.bit_generator), np.ravel(n)
        counts = np.zeros((len(totals), len(pvals)), np.int64)
        for row in totals.nonzero()[0]:
            counts[row] = frozen.multinomial(totals[row], pvals)
        return counts.reshape(*np.shape(n), len(pvals))
