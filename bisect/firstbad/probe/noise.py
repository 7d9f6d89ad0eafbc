"""How far a number may stray by itself, judged from a few runs of one environment.

A number is *noisy* if it varies a little, as a sum on several threads does. It is compared within a margin.
One that varies a lot, or that tells of the machine, says nothing of the code, and is not compared.
"""

import itertools
import math
import re
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from firstbad.probe.outputs import Array, widened, words_in_name

ENOUGH_RUNS = 8
# A margin is so many times the furthest that a run lay from the first. Normal noise then exceeds it about
# once in a million runs: a few samples can lie close together by chance.
_TIMES_IF_FEW, _TIMES_IF_ENOUGH = 1000, 16
_LITTLE = 0.05  # of the number's size
_TINY = 1e-6  # noise of any number, even of one around 0; a timing varies more
_LAST_BITS = 4  # steps of its type, by which an element may differ that happened never to
_READS_A_CLOCK = re.compile(r"\b(time|timeit|datetime|psutil|resource|tracemalloc)\b(\.| import)")
_OF_THE_MACHINE = re.compile(
    r"(run|wall|cpu)?times?|timestamp|took|elapsed|duration|latency|sec(ond)?s?|ms|speed|throughput"
    r"|mem(ory)?|rss|[kmg]i?b"
)
_OF_THE_MODEL = re.compile(r"loss(es)?|acc(uracy)?|score|error|norm|logits?|perplexity|ppl|result|value|sum")


def is_time_or_memory(label: str) -> bool:
    """Tell whether a label, a key or a file's name is that of a time or of memory."""
    return any(map(_OF_THE_MACHINE.fullmatch, words_in_name(label)))


def margin_of_number(samples: Sequence[float], label: str, source: str) -> float | None:
    """Return the margin of a number that a script printed under this label, or None to ignore it."""
    spread, words = max(abs(sample - samples[0]) for sample in samples), words_in_name(label)
    if not all(map(math.isfinite, samples)) or is_time_or_memory(label):
        return None
    if spread > _TINY:
        may_be_a_timing = _READS_A_CLOCK.search(source) and not any(map(_OF_THE_MODEL.fullmatch, words))
        if may_be_a_timing or spread > _LITTLE * abs(samples[0]):
            return None
        if all(later - earlier > 1e-3 for earlier, later in itertools.pairwise(samples)):  # like a clock
            return None if len(samples) >= ENOUGH_RUNS else math.inf
    return spread * _times(len(samples))


def margins_of_array(samples: Sequence[Array]) -> Array:
    """Return the margin of each element of an array of floats. It is infinite for those to ignore."""
    first = widened(samples[0])
    with np.errstate(all="ignore"):
        size = np.where(np.isfinite(first), np.abs(first), 0)
        spread = np.zeros_like(size)
        for other in map(widened, samples[1:]):
            equal = (other == first) | (np.isnan(other) & np.isnan(first))
            spread = np.maximum(spread, np.where(equal, 0, np.abs(other - first)))
        scale = np.maximum(size, _typical(size))
        noisy = (spread > 0) & (spread <= np.maximum(_LITTLE * scale, _TINY)) & np.isfinite(spread)
        # Among many elements, some vary far less than they can. The others tell how much that is.
        usual = np.maximum(_typical(spread[noisy]), size * _typical(np.asarray(spread / scale)[noisy]))
        margins = _times(len(samples)) * np.fmax(spread, usual)
        step = float(ml_dtypes.finfo(samples[0].dtype).eps)  # type: ignore[no-untyped-call]
        last_bits = size * (_LAST_BITS * step if noisy.any() else 0)
    return np.where(noisy, margins, np.where(spread == 0, last_bits, np.inf))


def _times(runs: int) -> int:
    return _TIMES_IF_ENOUGH if runs >= ENOUGH_RUNS else _TIMES_IF_FEW


def _typical(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.quantile(finite, 0.5, method="lower")) if finite.size else 0.0
