"""A corpus's share of tokens against rank, with its Zipf fit."""

from typing import Any

import holoviews as hv
import numpy as np

from rfcube.data.corpus import Corpus
from rfcube.data.synthetic import zipf_probabilities
from rfcube.views import style


def rank_frequency(corpus: Corpus, title: str = "") -> Any:
    ranks = np.unique(
        np.geomspace(1, np.count_nonzero(corpus.frequencies), 200).round().astype(int)
    )
    axes = hv.Dimension("rank"), hv.Dimension("share", label="share of tokens")
    seen = hv.Scatter((ranks, corpus.frequencies[ranks - 1] / corpus.tokens), *axes, label="corpus")
    zipf = zipf_probabilities(corpus.types, corpus.alpha)[ranks - 1]
    law = hv.Curve((ranks, zipf), *axes, label=f"Zipf, α = {corpus.alpha:.3f}")
    dots = style.styled(style.points(seen, 0), {"size": 4}, {"s": 7})
    return style.framed(dots * style.line(law, 0), title, logx=True, logy=True, padding=0.04)
