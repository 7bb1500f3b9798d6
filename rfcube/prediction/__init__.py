"""`predict`: regret and test loss by law, and the width or the use of a budget that they advise."""

import warnings
from typing import Any

import numpy as np

from rfcube.data.corpus import Corpus
from rfcube.data.synthetic import DEFAULT_COLLISION
from rfcube.errors import RfcubeError, real_number, whole_number
from rfcube.laws import planner
from rfcube.limits import MAX_DESCENT_STEPS, MAX_LAW_VOCABULARY, MAX_RIDGE
from rfcube.prediction.sources import CountsSource, Source, ZipfSource


def _source(corpus: Any, d: Any, sized: bool, alpha: Any, A: Any) -> Source:
    if corpus is not None:
        if alpha is not None or A is not None:
            raise RfcubeError("alpha and A describe Zipf data; a corpus has its own")
        return CountsSource(corpus.counts(d) if isinstance(corpus, Corpus) else corpus)
    if not sized or alpha is None or isinstance(d, str):
        raise RfcubeError("give a corpus, or else d, n and alpha; a budget takes the place of n")
    words = whole_number("d", d, 1, MAX_LAW_VOCABULARY)
    return ZipfSource(words, alpha, DEFAULT_COLLISION if A is None else A)


def _each(function: Any, values: Any) -> Any:
    return np.reshape([function(x) for x in np.ravel(values).tolist()], np.shape(values))[()]


def _thin_note(source: Source, n: float, widths: np.ndarray) -> str:
    doubtful = "the test loss" if n == source.size else "the regret and the test loss"
    return (
        f"The sample of {source.size:,.0f} pairs is too thin for N = {widths.min():,} or more. "
        f"Such widths fit contexts that it holds only a few times, so {doubtful} may be well off. "
        "Count more text, or take a smaller N."
    )


def predict(
    corpus: Any = None,
    *,
    d: Any = "all",
    N: Any = None,
    relative_regret: Any = None,
    budget: float | None = None,
    n: float | None = None,
    ridge: float | None = None,
    steps: int | None = None,
    alpha: float | None = None,
    A: float | None = None,
    verify: int = 0,
) -> dict[str, Any]:
    """Regret and test loss with no fit. Give one of `N`, `relative_regret` and `budget`.

    Parameters
    ----------
    corpus : Corpus or count matrix, optional
        With none, the data are Zipf, as `d`, `n`, `alpha` and `A` describe.
    d : int or "all"
        The vocabulary size.
    N : int or array
        Widths.
    relative_regret : float or array
        Find the least widths that reach these shares of the baseline.
    budget : int
        Find the N ≤ d, n = budget // N and ridge of least test loss. A `ridge` or `steps` that is
        given is kept.
    n : float, optional
        Training pairs. For a corpus it may be above or below its size, which is the default.
    ridge, steps : optional
        Predict ridge regression with this λ, or this many steps of gradient descent at the rate
        1/s₁². The default is least squares.
    alpha, A : float, optional
        The Zipf exponent and the collision probability, which is 0.1 by default.
    verify : int
        Also fit, with this many seeds, and give the means. Pairs are held out of a corpus for the
        test loss. A corpus of fewer than n pairs is not fitted.

    Returns
    -------
    dict
        `N`, `regret`, `relative_regret`, `test_loss` and `reliable`, shaped like what was asked.
        `reliable` is false where the corpus is too thin for the width. `n`; `ridge` or `steps`;
        `law`, the name of the regret's law; and `notes`, a list of caveats. With `verify`,
        `measured_regret`, `measured_relative_regret` and `measured_test_loss`.

    Warns
    -----
    UserWarning
        With the notes, if there are any and n is not the corpus's own size.

    Examples
    --------
    >>> int(predict(d=50_000, n=1e9, alpha=1.0, relative_regret=0.5)["N"])
    958
    >>> plan = predict(d=50_000, alpha=1.0, budget=1e9)
    >>> int(plan["N"]), plan["n"], plan["ridge"]
    (6618, 151103, 1.86e-05)
    """
    if sum(goal is not None for goal in (N, relative_regret, budget)) != 1:
        raise RfcubeError("give one of N, relative_regret and budget")
    if budget is not None and n is not None:
        raise RfcubeError("a budget chooses n: give one or the other")
    seeds = whole_number("verify", int(verify), 0, 10**4)
    ridge = None if ridge is None else real_number("ridge", ridge, 0, MAX_RIDGE)
    steps = None if steps is None else whole_number("steps", steps, 0, MAX_DESCENT_STEPS)
    if ridge and steps is not None:
        raise RfcubeError("ridge and steps belong to two fitters: give one or the other")
    source = _source(corpus, d, n is not None or budget is not None, alpha, A)
    pairs: Any = source.size if n is None else real_number("n", n, 1, 1e30)
    if budget is not None:
        spent = whole_number("budget", budget, 1, 1e30)
        N, pairs, ridge = planner.best_split(source.population, spent, source.words, ridge, steps)
    levels, ridge = source.levels(pairs), ridge or 0.0
    if N is None:
        shares = _each(lambda x: real_number("relative_regret", x, 0, 1), relative_regret)
        N = _each(lambda share: planner.least_width(levels, share, ridge, steps), shares)
    widths = _each(lambda x: whole_number("N", x, 0, MAX_LAW_VOCABULARY), N)

    regret, test_loss = planner.fitter_laws(levels, widths, ridge, steps)
    reliable = source.reliable(pairs, widths)
    notes = [] if reliable.all() else [_thin_note(source, pairs, np.extract(~reliable, widths))]
    law = "law_context" if pairs == source.size else "law_averaged"
    figures = {
        "N": widths,
        "n": int(pairs) if pairs % 1 == 0 else pairs,
        **({"ridge": ridge} if steps is None else {"steps": steps}),
        "regret": regret,
        "relative_regret": regret / planner.fitter_laws(levels, 0, ridge, steps).regret,
        "test_loss": test_loss,
        "reliable": reliable,
        "law": "law_descent_regret" if steps is not None else "law_ridge_regret" if ridge else law,
    }
    if seeds:
        from rfcube.prediction.verifying import measured

        figures |= measured(source, pairs, widths, seeds, ridge, steps)
        notes += source.trial_notes(pairs)
    if notes and pairs != source.size:
        warnings.warn(" ".join(notes), stacklevel=2)
    return figures | {"notes": notes}
