"""The output that counts as right, learnt from several runs. They show what varies by itself."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from firstbad.errors import InputError
from firstbad.probe.noise import is_time_or_memory, margin_of_number, margins_of_array
from firstbad.probe.outputs import NUMBER, Array, Words, label_at, lines_of, values_of, widened, words_of
from firstbad.probe.request import Run
from firstbad.probe.shown_versions import VersionFinder

RTOL, ATOL = 1e-5, 1e-8  # as in `allclose`, and only for floats
_LONGEST_SHOWN = 60
_WHOLE = re.compile(r"[-+]?\d+")

Pattern = tuple[str | None, ...] | None  # None stands for any word, or for any words at all


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None

    def bounds(self, *, whole: bool) -> tuple[float, float]:
        """Return the relative and the absolute tolerance.

        Whole numbers are counts and ids, which must be equal unless the user says otherwise.
        """
        rtol, atol = (0.0, 0.0) if whole else (RTOL, ATOL)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


@dataclass(frozen=True)
class _Text:
    text: str
    pattern: Pattern
    margins: dict[int, float] = field(default_factory=dict)  # for the numbers that are noisy, by position

    @classmethod
    def learn(cls, texts: Sequence[str], versions: Collection[int], source: str, key: str = "") -> Self:
        """Learn a line's pattern from several runs.

        `versions` are the positions of the words that are versions.
        """
        samples = [words_of(text) for text in texts]
        if len(set(map(len, samples))) > 1:
            return cls(texts[0], None)
        pattern: list[str | None] = []
        margins = {}
        for position, column in enumerate(zip(*samples, strict=True)):
            is_steady = len(set(column)) == 1
            if (
                not is_steady
                and all(map(NUMBER.fullmatch, column))
                and not all(map(_WHOLE.fullmatch, column))
            ):
                label = key or label_at(samples[0], position)
                if (margin := margin_of_number(list(map(float, column)), label, source)) is not None:
                    margins[position] = margin
            pattern.append(
                column[0] if (is_steady or position in margins) and position not in versions else None
            )
        return cls(texts[0], tuple(pattern), margins)

    def difference(self, text: str | Array, tolerance: Tolerance) -> str:
        if not isinstance(text, str):
            return f"has type {text.dtype}, not {_shown(self.text)}"
        if self.pattern is None or text == self.text:
            return ""
        words = words_of(text)
        unlike = f"is {_shown(text, self.text)}, not {_shown(self.text, text)}"
        if len(words) != len(self.pattern):
            return unlike
        for position, (expected, word) in enumerate(zip(self.pattern, words, strict=True)):
            if expected in (None, word):
                continue
            if not (expected and NUMBER.fullmatch(expected) and NUMBER.fullmatch(word)):
                return unlike
            if off := _off_by(expected, word, tolerance, self.margins.get(position, 0)):
                return f"has {word}, not {expected} ({off}), in {_shown(text)}"
        return ""

    def counts(self) -> tuple[int, int]:
        """How many values are compared, and how many vary."""
        varying = 1 if self.pattern is None else self.pattern.count(None)
        return len(self.pattern or (None,)) - varying, varying

    def is_too_noisy(self, tolerance: Tolerance) -> bool:
        (rtol, atol), words = tolerance.bounds(whole=False), words_of(self.text) if self.margins else ()
        return any(margin > atol + rtol * abs(float(words[n])) for n, margin in self.margins.items())


@dataclass(frozen=True, eq=False)
class _Numbers:
    array: Array
    steady: Array  # which elements to compare
    margins: Array | float = 0.0

    @classmethod
    def learn(cls, arrays: Sequence[Array], tolerance: Tolerance, label: str) -> Self:
        first, steady = arrays[0], np.ones(arrays[0].shape, bool)
        others = [other for other in arrays[1:] if other.tobytes() != first.tobytes()]
        margins: Array | float = 0.0
        if others and widened(first).dtype.kind in "fc" and not is_time_or_memory(label):
            margins = margins_of_array(arrays)
            steady = np.isfinite(margins)
        else:
            for other in others:
                steady &= _close(other, first, tolerance)
        # Where most elements vary, the rest agreed by chance.
        return cls(first, steady & (2 * steady.sum() >= steady.size), margins)

    def difference(self, array: str | Array, tolerance: Tolerance) -> str:
        if isinstance(array, str):
            return f"is {_shown(array)}, not of type {self.array.dtype}"
        if array.shape != self.array.shape:
            return f"has shape {array.shape}, not {self.array.shape}"
        if _type_of(array) != _type_of(self.array):
            return f"has type {array.dtype}, not {self.array.dtype}"
        wrong = np.asarray(self.steady & ~_close(array, self.array, tolerance, self.margins))
        if not wrong.any():
            return ""
        new, old = widened(array), widened(self.array)
        first = tuple(int(n) for n in np.unravel_index(wrong.argmax(), wrong.shape))
        how = f"{wrong.sum()} of {wrong.size} differ"
        if new.dtype.kind in "iufc":
            with np.errstate(all="ignore"):
                furthest = np.fmax.reduce(np.abs(new[wrong].astype(complex) - old[wrong]))
            how += "" if np.isnan(furthest) else f", by up to {furthest:.3g}"
        return f"has {new[first]!s} at {list(first)}, not {old[first]!s} ({how})"

    def counts(self) -> tuple[int, int]:
        return int(self.steady.sum()), int((~self.steady).sum())

    def is_too_noisy(self, tolerance: Tolerance) -> bool:
        if isinstance(self.margins, float):
            return False
        rtol, atol = tolerance.bounds(whole=False)
        with np.errstate(all="ignore"):
            return bool((self.steady & (self.margins > atol + rtol * np.abs(widened(self.array)))).any())


@dataclass(frozen=True, eq=False)
class Reference:
    lines: tuple[_Text, ...]
    files: dict[str, dict[str, _Text | _Numbers]]  # by name, then by key
    tolerance: Tolerance
    source: str
    chatter: frozenset[Words] = frozenset()  # the shapes of lines that some runs print more often than others
    open_ended: bool = False  # each run prints lines of its own, so an unknown line says nothing
    unsteady: frozenset[str] = frozenset()  # files that not every run writes, or not with the same keys

    def difference(self, run: Run) -> str:
        """Describe the first difference, if there is one."""
        return next(filter(None, itertools.chain(self._in_lines(run), self._in_files(run))), "")

    def counts(self) -> tuple[int, int]:
        """How many values are compared, and how many are ignored since they vary."""
        counts = [part.counts() for part in self._parts()]
        return sum(n for n, _ in counts), sum(n for _, n in counts) + len(self.chatter) + len(self.unsteady)

    def is_too_noisy(self) -> bool:
        """Tell whether noise makes some number's margin wider than the tolerance. More runs narrow it."""
        return any(part.is_too_noisy(self.tolerance) for part in self._parts())

    def _parts(self) -> list[_Text | _Numbers]:
        return [*self.lines, *(value for values in self.files.values() for value in values.values())]

    def _in_lines(self, run: Run) -> Iterator[str]:
        known = {_shape(line.text) for line in self.lines} if self.open_ended else None
        lines = [line for line in lines_of(run.printed) if _counts(line[1], self.chatter, known)]
        for expected, (number, line) in zip(self.lines, lines, strict=False):
            if found := expected.difference(line, self.tolerance):
                yield f"line {number} {found}"
        if len(lines) < len(self.lines):
            yield f"the output ends before {_shown(self.lines[len(lines)].text)}"
        for number, line in lines[len(self.lines) :]:
            yield f"line {number} is new: {_shown(line)}"

    def _in_files(self, run: Run) -> Iterator[str]:
        for name, expected in self.files.items():
            if name not in run.kept:
                yield f"{name} has grown too large" if name in run.too_large else f"{name} is not written"
                continue
            try:
                values = values_of(name, run.kept[name], self.source)
            except ValueError as error:
                yield f"{name} cannot be read: {error}"
                continue
            for key, value in expected.items():
                found = value.difference(values[key], self.tolerance) if key in values else "is missing"
                yield found and f"{name}{key} {found}"
            if name not in self.unsteady:
                yield from (f"{name}{key} is new" for key in values if key not in expected)
        if self.unsteady <= self.files.keys():  # or else names are made up afresh in each run
            yield from (f"{name} is new" for name in run.kept if name not in self.files)


def learn(runs: Sequence[Run], tolerance: Tolerance, source: str, installed: Mapping[str, str]) -> Reference:
    """Learn a reference from passing runs of one environment, which has these versions `installed`."""
    for name in (name for run in runs for name in run.too_large):
        raise InputError(
            f"The script's output is too large to compare ({name}).", "Save or print less of it."
        )
    printed = [[line for _, line in lines_of(run.printed)] for run in runs]
    chatter, known = _unsteady_lines(printed)
    steady = [[line for line in lines if _counts(line, chatter, known)] for lines in printed]
    versions = VersionFinder(source, installed)  # they would differ at every release
    shown = zip(zip(*steady, strict=True), versions.in_lines(steady[0]), strict=True)
    lines = tuple(_Text.learn(texts, positions, source) for texts, positions in shown)

    files: dict[str, dict[str, _Text | _Numbers]] = {}
    unsteady = {name for run in runs for name in run.kept if any(name not in other.kept for other in runs)}
    for name in (name for name in runs[0].kept if name not in unsteady):
        try:
            samples = [values_of(name, run.kept[name], source) for run in runs]
        except ValueError as error:
            raise InputError(
                f"The script writes {name}, which cannot be compared: {error}.",
                "Save plain arrays or JSON, or give the file another ending.",
            ) from None
        files[name] = {}
        for key in dict.fromkeys(itertools.chain(*samples)):
            found = [sample[key] for sample in samples if key in sample]
            arrays = [value for value in found if not isinstance(value, str)]
            if len(found) < len(runs) or len({(array.shape, _type_of(array)) for array in arrays}) > 1:
                unsteady.add(name)
            elif arrays:
                files[name][key] = _Numbers.learn(arrays, tolerance, key or name)
            else:
                texts = list(map(str, found))
                files[name][key] = _Text.learn(texts, versions.in_value(key, texts[0]), source, key)
    return Reference(lines, files, tolerance, source, chatter, known is not None, frozenset(unsteady))


def _unsteady_lines(printed: list[list[str]]) -> tuple[frozenset[Words], set[Words] | None]:
    """The shapes to leave out so that the runs line up, and the only ones to keep if more may come."""
    if len(set(map(len, printed))) == 1:
        return frozenset(), None
    counts = [Counter(map(_shape, lines)) for lines in printed]
    shapes = set[Words]().union(*counts)
    chatter = frozenset(shape for shape in shapes if len({counter[shape] for counter in counts}) > 1)
    one_off = any(sum(shape in counter for counter in counts) == 1 for shape in chatter)
    return chatter, shapes - chatter if one_off else None


def _counts(line: str, chatter: frozenset[Words], known: set[Words] | None) -> bool:
    return not chatter or (_shape(line) not in chatter if known is None else _shape(line) in known)


def _shape(line: str) -> Words:
    return tuple("0" if NUMBER.fullmatch(word) else word for word in words_of(line))


def _off_by(expected: str, word: str, tolerance: Tolerance, margin: float) -> str:
    whole = bool(_WHOLE.fullmatch(expected) and _WHOLE.fullmatch(word)) and not margin
    (rtol, atol), one, other = tolerance.bounds(whole=whole), float(expected), float(word)
    if whole and not (rtol or atol):  # a float would lose a long number's last digits
        return f"off by {abs(one - other):.3g}" if one != other else "off in its last digits"
    if one == other or (math.isnan(one) and math.isnan(other)):
        return ""
    is_close = math.isfinite(one) and abs(one - other) <= margin + atol + rtol * abs(one)
    return "" if is_close else f"off by {abs(one - other):.3g}"


def _type_of(array: Array) -> str:
    """Name an array's type, whatever its byte order or the length of its strings."""
    return array.dtype.kind if array.dtype.kind in "SU" else array.dtype.name


def _close(array: Array, expected: Array, tolerance: Tolerance, margins: Array | float = 0.0) -> Array:
    array, expected = widened(array), widened(expected)
    rtol, atol = tolerance.bounds(whole=expected.dtype.kind in "iu")
    with np.errstate(all="ignore"):
        equal = (array == expected) | ((array != array) & (expected != expected))
        if expected.dtype.kind in "iu" and (rtol or atol):
            array, expected = array.astype(float), expected.astype(float)
        if expected.dtype.kind in "fc":
            allowed = margins + atol + rtol * np.abs(expected)
            equal |= np.isfinite(expected) & (np.abs(array - expected) <= allowed)
    return np.asarray(equal)


def _shown(text: str, beside: str = "") -> str:
    """Quote a text. A long text is cut to where it parts from the one `beside` it."""
    alike = sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(text, beside, strict=False))
    )
    start = max(0, alike - 20) if max(len(text), len(beside)) > _LONGEST_SHOWN else 0
    more = len(text) > start + _LONGEST_SHOWN
    return f"'{'...' * bool(start)}{text[start : start + _LONGEST_SHOWN]}{'...' * more}'"
