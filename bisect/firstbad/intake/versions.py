"""The versions that a report names, in lists and in sentences. Which of them work is left to runs."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.cases.text import STRAY
from firstbad.errors import InputError
from firstbad.index.releases import as_version
from firstbad.intake.names import NAME, PROJECTS, package_named
from firstbad.pinned.conda import CondaRow, add_conda_rows
from firstbad.pinned.entries import Entries

_VERSION = (
    r"\d{1,8}(?:\.\d{1,8})+(?:[.-]?(?:a|b|rc|dev|post)\d{0,14}\b){0,2}(?:\+[a-zA-Z0-9]+(?:\.[a-zA-Z0-9]+)*)?"
)
_ROW = r"(?:\[(?:pip3?|conda)\] +|[-*] +)?"
_FROZEN = re.compile(rf"{_ROW}({NAME})===?({_VERSION})")
_TABLE = re.compile(rf"{_ROW}({NAME})\s+({_VERSION})(?:\s+(?:[/~]|[A-Za-z]:\\).*)?")
_CONDA = re.compile(rf"{_ROW}({NAME})\s+({_VERSION})\s+(\w*[\d_][\w.]*|mkl|<pip>)(?:\s+(\S+))?")
_FIELD = re.compile(
    rf"[-*#| ]*({NAME})(?:\.__version__| version)?(?: \(.{{1,20}}\))?(?: *[:|]|(?<=version)) *"
    rf"v?({_VERSION})(?: *\(.*| *\|)?",
    re.IGNORECASE,
)
_SHOWN = re.compile(rf"^Name: ({NAME})\nVersion: ({_VERSION})$", re.MULTILINE)
_MENTION = re.compile(
    rf"""(?:(?<![\w./\\-])(?P<name>{NAME})(?:\[[\w,]+\])?
           (?P<link>[ ]versions?[ :]*(?:is[ ]|to[ ])?|[ ](?:to|from|is|was)[ ]|[ @-]|:[ ]|(?=[<>=])))?
        (?P<bound>[<>]=?|==?)?[ ]?(?<![\w./\\])v?(?P<version>{_VERSION}|\d+(?=\.x))(?:\.[x*])?
        (?![\w/\\%]|\.\d|[ ]?(?:[kmg]i?b|m?s|sec\w*|min\w*|hours?|times|x)\b)""",
    re.VERBOSE | re.IGNORECASE,
)
_ARROW = re.compile(r" *(?:-+|=+)> *| *\u2192 *")  # which is no bound
_SMALL_WORD = re.compile(
    r"""an?|the|i[nst]|on|at|to|of|by|as|or|and|but|for|from|with|was|are|than|since|after|before|until|between
      |both|only|also|not|now|then|when|while|under|above|below|versions?|release[sd]?|tag|latest|newest|stable
      |current|old|new|use[sd]?|using|run(ning)?|tr(y|ied)|test(ed)?|install(ed|ing)?|(up|down)grad\w+|updat\w+
      |revert\w*|back|pin\w*|work\w*|fail\w*|broken?|fine|ok|good|bad|got|have|has|expected|actual|e-g|i-e
      |vs|versus|compared|unlike|mov(ed?|ing)|switch\w*|bump(ed|ing)?|migrat(ed|ing)|went|going|previously""",
    re.VERBOSE,
)
# The one thing that runs cannot tell: a dependency that is held at its cure would hide the failure.
CURE = re.compile(
    r"(?i)\b(?:work[ -]?around|solution|(?:re)?solve[sd]|fix(?:e[sd])?|downgrad\w+|revert\w*)\b"
)
_HEADING = re.compile(
    rf"""^[#*\ ]*(?:[\w\ ]*?version\ of\ (?P<of>{NAME})|(?:[\w\ ]*\ )?(?P<name>{NAME})\ version|version)
        [^\d\n]*\n\s*(?:```\w*\s*)?(?=`?v?{_VERSION})""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.) +", re.I)
_PYTHON_SAID = re.compile(
    r"(?i)(?<![\w/\\.-])python(?:[ _]version)?(?: used)?[\s:=|*`'\"-]{0,24}(?:python ?|v)?([23])\.(\d\d?)\b"
)
_PYTHON_PATH = re.compile(r"(?i)[/\\]python ?([23])\.?(\d\d?)(?:-32)?[/\\]")


@dataclass(frozen=True)
class VersionMention:
    package: str | None  # None: whichever package the report is about
    version: str
    sure: bool = False  # the name is a package's for certain, and not just the word before a number
    cure: bool = False  # its sentence offers a way round
    bound: str = ""  # as in "fails with acme < 2.0"


def with_headings_joined(lines: Sequence[str]) -> list[str]:
    """Return the lines with a form's "### Acme version" put before its answer: "Acme version: 1.2"."""
    joined = list(lines)
    for number, line in enumerate(lines):
        if len(line) < 80 and (found := _HEADING.match("\n".join(lines[number : number + 5]))):
            answer, name = number + found[0].count("\n"), found["of"] or found["name"] or "the"
            joined[answer] = f"{name} version: {lines[answer].strip()}"
    return joined


def read_lists(lines: Sequence[str]) -> tuple[list[VersionMention], set[int]]:
    """What pip, conda and scripts such as collect_env print, and the numbers of those lines."""
    listed = [
        VersionMention(package_named(name), v, sure=True) for name, v in _SHOWN.findall("\n".join(lines))
    ]
    used, in_table = set(), False
    for number, line in enumerate(lines):
        line = re.sub(r"[`'\"]|\*\*", "", line).strip()
        in_table = bool(re.match(r"(?i)#? *(package|name) +version", line)) or (in_table and bool(line))
        if found := _CONDA.fullmatch(line):
            listed += _from_conda(CondaRow(found[1], found[2], found[3], found[4] or "", ""))
        elif found := _FROZEN.fullmatch(line) or _TABLE.fullmatch(line) or _FIELD.fullmatch(line):
            if is_small_word(found[1]):
                continue
            sure = found.re is _FROZEN or in_table or package_named(found[1]) in PROJECTS.values()
            listed.append(VersionMention(package_named(found[1]), found[2], sure))
        else:
            continue
        used.add(number)
    return [mention for mention in listed if mention.package and as_version(mention.version)], used


def read_prose(lines: Sequence[str], known: Collection[str]) -> list[VersionMention]:
    """Read the versions that sentences mention. `known` names are packages for certain."""
    plain = (re.sub(r"[`*]|\S+://\S+", "", line) for line in lines)
    sentences = (part for line in plain for part in _SENTENCE_END.split(line))
    return [
        mention
        for sentence in sentences
        if re.search(r"\d\.[\dx]", sentence)
        for mention in _mentions(sentence.replace(STRAY, " "), known)  # most often a no-break space
    ]


def is_small_word(word: str) -> bool:
    return bool(_SMALL_WORD.fullmatch(word.lower().strip(".").replace(".", "-")))


def read_pythons(lines: Sequence[str]) -> list[str]:
    """Read the versions of Python that a report names, likeliest first.

    A traceback's paths show what ran; a sentence may be about anything.
    """
    text = "\n".join(lines)
    in_paths = [python for python, _ in Counter(_PYTHON_PATH.findall(text)).most_common()]
    return list(
        dict.fromkeys(f"{major}.{int(minor)}" for major, minor in in_paths + _PYTHON_SAID.findall(text))
    )


def _from_conda(row: CondaRow) -> list[VersionMention]:
    entries = Entries({})
    with contextlib.suppress(InputError):  # it is no Python distribution
        add_conda_rows([row], entries)
        return [
            VersionMention(package_named(name), v, sure=True) for name, v in entries.finish("").pins.items()
        ]
    return []


def _mentions(sentence: str, known: Collection[str]) -> Iterator[VersionMention]:
    """Yield the versions in a sentence.

    A version with no name of its own shares the one before it, as in "acme 1.0, 1.1 and 1.2".
    """
    named, foreign = VersionMention(None, "", cure=bool(CURE.search(sentence))), False
    for match in _MENTION.finditer(_ARROW.sub(" to ", sentence)):
        word = (match["name"] or "").lower()
        is_loose = (match["link"] or "").lower() in (" from ", " to ", " is ", " was ")
        if is_loose and package_named(word) not in (None, *known):
            word = "from"  # as in "it crashes from 1.2 on"
        if word and not is_small_word(word):
            package = package_named(word)
            as_a_file = match["link"] == "-" and match["version"].count(".") > 1
            sure = match["bound"] == "==" or as_a_file or package in (*known, *PROJECTS.values())
            named, foreign = replace(named, package=package, sure=sure), package is None
        elif word not in ("", "to", "or", "and", "vs"):  # "on Python 3.9 with 1.2" has moved on from Python
            foreign = foreign and bool(re.match(r"3\.\d+$", match["version"]))
        if not foreign and as_version(match["version"]):
            bound = (match["bound"] or "").strip("=") and match["bound"]
            yield replace(named, version=match["version"], bound=bound)
