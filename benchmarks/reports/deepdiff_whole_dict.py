"""Dictionaries that share few keys are reported as one changed value."""

from deepdiff import DeepDiff

difference = DeepDiff({"pot": 1}, {"pot": 1, "pan": 2, "cup": 3, "jug": 4})
assert list(difference) == ["dictionary_item_added"], list(difference)
