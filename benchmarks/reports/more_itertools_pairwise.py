"""pairwise is gone."""

from more_itertools import pairwise

assert list(pairwise("abc")) == [("a", "b"), ("b", "c")]
