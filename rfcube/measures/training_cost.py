"""What the stepwise fitters cost. Other work counts as the flops that would take as long."""

import numpy as np

from rfcube.measures.scores import accuracy_cost
from rfcube.measures.shape import Cost, OnOneCore, Shape


def _size(shape: Shape, width: float) -> float:
    """The entries of Θ that are held."""
    return min(width * shape.words, shape.pairs if shape.one_hot else np.inf)


def _product(shape: Shape, width: float) -> float:
    """G times Θ."""
    entry = min(2 * width + 15, 300 if shape.is_arrow else np.inf)
    return _size(shape, width) * (20 if shape.one_hot else entry)


def _sign(shape: Shape, width: float) -> float:
    """A next word, or an entry, stops costing after about |Θ| / rate steps."""
    steps, size = shape.labels["steps"], _size(shape, width)
    reach = (shape.seen / size if shape.one_hot else shape.words**-0.5) / shape.labels["rate"]
    taken = np.minimum(steps[-1], 16 + reach / (1 + reach / (steps[-1] + 1)))
    taken += 3 * (np.diff(steps, prepend=0) % 2).sum()
    slowest = np.minimum(steps[-1], 16 + 1 / shape.labels["rate"])
    return (_product(shape, width) + 120 * size) * taken.sum() + 12 * shape.call * slowest.sum()


def _adam(shape: Shape, width: float) -> float:
    step = _product(shape, width) + 150 * _size(shape, width) + 10 * shape.call
    return step * shape.labels["steps"][-1] * len(shape.labels["rate"])


def _sgd(shape: Shape, width: float) -> float:
    steps, batch = shape.labels["steps"], shape.labels["batch"].astype(float)
    # A context counts once in a batch, so at most its k commonest and the pairs of the others.
    heads = 2 ** np.arange(int(shape.seen).bit_length())
    distinct = np.min([k + batch * shape.tail(k) / shape.tail(0) for k in heads.tolist()], axis=0)
    row = 4 * width**2 + 300 * width + (0.75 * shape.call + 6e4) * (batch <= 24)
    pair = 5e3 * shape.speedup + (4e3 if shape.one_hot else 20 * width)
    step = pair * batch + row * np.minimum(distinct, batch) * (not shape.one_hot)
    step += 12 * shape.call * (batch > 24) * (not shape.one_hot)
    stretches = len(steps) * len(batch) * (_product(shape, width) + 200 * shape.call)
    return (float(steps[-1]) * step.sum() + stretches) * len(shape.labels["rate"])


def training_cost(name: str, shape: Shape) -> Cost:
    """Of the fitter "sign", "adam" or "sgd", with its scores."""
    models = np.prod([float(len(at)) for at in shape.labels.values()])
    losses = 1 + ("test_loss" in shape.scores)
    flops, run = 1000 * shape.pairs * losses, {"sign": _sign, "adam": _adam, "sgd": _sgd}[name]
    for width in shape.widths.astype(float):
        dense = width * (not shape.one_hot)
        setup = shape.contexts * dense * (2 * dense + 300) + shape.pairs * (20 * dense or 1500)
        scores = losses * (_product(shape, width) + 100 * _size(shape, width) + 60 * shape.call)
        flops += run(shape, width) + losses * setup + models * scores
    size, dense = _size(shape, shape.width), shape.width * (not shape.one_hot)
    floats = (6 + 2 * losses) * size + (3 * shape.contexts + 6 * dense) * dense + 2**21
    floats += (4 + 4 * losses) * shape.pairs + 16 * shape.labels.get("batch", [0])[-1]
    multiplied = models * shape.widths.sum() * (not shape.one_hot)
    cost = accuracy_cost(shape, 2 * models * len(shape.widths), multiplied).plus((flops, floats))
    # SGD's steps follow one another, and only a large batch's products gain from threads.
    is_serial = name == "sgd" and max(48, shape.labels["batch"][-1]) * dense**2 < 2**24
    return OnOneCore(*cost) if is_serial and shape.device.name == "cpu" else cost
