"""The versions that a report names, in lists and in sentences, and what it says about each."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firstbad.errors import InputError
from firstbad.history.pinned.conda import CondaRow, add_conda_rows
from firstbad.history.pinned.entries import Entries
from firstbad.history.releases import as_version
from firstbad.intake.names import NAME, PROJECTS, package_named

_VERSION = (
    r"\d{1,8}(?:\.\d{1,8})+(?:[.-]?(?:a|b|rc|dev|post)\d{0,14}\b){0,2}(?:\+[a-zA-Z0-9]+(?:\.[a-zA-Z0-9]+)*)?"
)
_ROW = r"(?:\[(?:pip3?|conda)\] +|[-*] +)?"
_FROZEN = re.compile(rf"{_ROW}({NAME})===?({_VERSION})")
_TABLE = re.compile(rf"{_ROW}({NAME})\s+({_VERSION})(?:\s+(?:[/~]|[A-Za-z]:\\).*)?")
_CONDA = re.compile(rf"{_ROW}({NAME})\s+({_VERSION})\s+(\w*[\d_][\w.]*|mkl|<pip>)(?:\s+(\S+))?")
_FIELD = re.compile(
    rf"[-*#| ]*({NAME})(?:\.__version__| version)?(?: \(.{{1,20}}\))? *[:|] *v?({_VERSION})(?: *\(.*| *\|)?",
    re.IGNORECASE,
)
_SHOWN = re.compile(rf"^Name: ({NAME})\nVersion: ({_VERSION})$", re.MULTILINE)
_MENTION = re.compile(
    rf"""(?:(?<![\w./\\-])(?P<name>{NAME})(?:\[[\w,]+\])?
           (?P<link>[ ]versions?[ :]*(?:is[ ]|to[ ])?|[ ]to[ ]|[ @-]|:[ ]|(?=[<>=])))?
        (?P<bound>[<>]=?|==?)?[ ]?(?<![\w./\\])v?(?P<version>{_VERSION}|\d+(?=\.x))(?:\.[x*])?
        (?![\w/\\%]|\.\d|[ ]?(?:[kmg]i?b|m?s|sec\w*|min\w*|hours?|times|x)\b)""",
    re.VERBOSE | re.IGNORECASE,
)
_SMALL_WORD = re.compile(
    r"""an?|the|i[nst]|on|at|to|of|by|as|or|and|but|for|from|with|was|are|than|since|after|before|until|between
      |both|only|also|not|now|then|when|while|under|above|below|versions?|release[sd]?|tag|latest|newest|stable
      |current|old|new|use[sd]?|using|run(ning)?|tr(y|ied)|test(ed)?|install(ed|ing)?|(up|down)grad\w+|updat\w+
      |revert\w*|back|pin\w*|work\w*|fail\w*|broken?|fine|ok|good|bad|got|have|has|expected|actual|e-g|i-e""",
    re.VERBOSE,
)
_NOT = r"(?:\bnot|n't|\bno longer|\bnever|\bno|\bwithout|\bstop(?:ped|s)?)(?: \w+){0,3}? "
_WORKS = (
    r"\b(?:work(?:s|ed|ing)?(?![ -]?around)|fine|ok(?:ay)?|normal(?:ly)?|good|pass(?:es|ed)|succeed\w*)\b"
)
_FAILS = (
    r"\b(?:fail\w*|br(?:oke|eak)\w*|crash\w*|\w*errors?|bug|problems?|issues?|regress\w*|rais\w+"
    r"|throw\w*|hangs?|bad|happen\w*|occur\w*|reproduc\w+|affected|incompatib\w+)\b"
)
_VERDICTS = [  # the first that fits decides
    (re.compile(pattern, re.IGNORECASE), works)
    for pattern, works in (
        (rf"{_NOT}(?:{_WORKS}|fix|help|solve|resolve)", False),
        (rf"{_NOT}{_FAILS}", True),
        (
            r"\b(?:fix(?:ed|es)|(?:re)?solve[ds]|downgrad\w+|revert\w*|roll\w* back|went away|goes away)\b",
            True,
        ),
        (_WORKS, True),
        (rf"{_FAILS}|\b(?:since|after (?:up|mov|switch)\w+|introduced)\b", False),
    )
]
_CLAUSE = re.compile(r"[,;()]| - |\b(?:but|while|whereas|however|although|though|and|yet)\b", re.IGNORECASE)
_MOVE = re.compile(r"\bfrom\b.*\d.*(?:\bto\b|->|→)|\d *(?:->|→) *v?\d|\bbetween\b", re.IGNORECASE)
_PYTHON_SAID = re.compile(
    r"(?i)(?<![\w/\\.-])python(?:[ _]version)?(?: used)?[\s:=|*`'\"-]{0,24}(?:python ?|v)?([23])\.(\d\d?)\b"
)
_PYTHON_PATH = re.compile(r"(?i)[/\\]python ?([23])\.?(\d\d?)(?:-32)?[/\\]")


@dataclass(frozen=True)
class Mention:
    package: str | None  # None: whichever package the report is about
    version: str
    sure: bool = False  # the name is a package's for certain, and not just the word before a number
    works: bool | None = None
    bound: str = ""  # as in "fails with acme < 2.0"


def read_lists(lines: Sequence[str]) -> tuple[list[Mention], set[int]]:
    """What pip, conda and scripts such as collect_env print, and the numbers of those lines."""
    listed = [Mention(package_named(name), v, sure=True) for name, v in _SHOWN.findall("\n".join(lines))]
    used, in_table = set(), False
    for number, line in enumerate(lines):
        line = re.sub(r"[`'\"]|\*\*", "", line).strip()
        in_table = bool(re.match(r"(?i)#? *(package|name) +version", line)) or (in_table and bool(line))
        if found := _CONDA.fullmatch(line):
            listed += _from_conda(CondaRow(found[1], found[2], found[3], found[4] or "", ""))
        elif found := _FROZEN.fullmatch(line) or _TABLE.fullmatch(line) or _FIELD.fullmatch(line):
            if _SMALL_WORD.fullmatch(found[1].lower()):
                continue
            sure = found.re is _FROZEN or in_table or found[1].lower() in PROJECTS
            listed.append(Mention(package_named(found[1]), found[2], sure))
        else:
            continue
        used.add(number)
    return [each for each in listed if each.package and as_version(each.version)], used


def read_prose(lines: Sequence[str]) -> list[Mention]:
    sentences = (
        part for line in lines for part in re.split(r"(?<=[.!?]) +", re.sub(r"[`*]|\S+://\S+", "", line))
    )
    return [
        each for sentence in sentences if re.search(r"\d\.[\dx]", sentence) for each in _mentions(sentence)
    ]


def read_pythons(lines: Sequence[str]) -> list[str]:
    """Likeliest first. A traceback's paths show what ran; a sentence may be about anything."""
    text = "\n".join(lines)
    in_paths = [python for python, _ in Counter(_PYTHON_PATH.findall(text)).most_common()]
    return list(
        dict.fromkeys(f"{major}.{int(minor)}" for major, minor in in_paths + _PYTHON_SAID.findall(text))
    )


def _from_conda(row: CondaRow) -> list[Mention]:
    entries = Entries({})
    with contextlib.suppress(InputError):  # it is no Python distribution
        add_conda_rows([row], entries)
        return [Mention(package_named(name), v, sure=True) for name, v in entries.finish("").pins.items()]
    return []


def _mentions(sentence: str) -> Iterator[Mention]:
    """A clause with no verdict shares its neighbour's, as in "works in 1.0, 1.1 and 1.2"."""
    clauses = _CLAUSE.split(sentence.replace("\u2019", "'"))
    verdicts = [next((works for words, works in _VERDICTS if words.search(each)), None) for each in clauses]
    works = next((verdict for verdict in verdicts if verdict is not None), None)
    found: list[Mention] = []
    named, foreign = Mention(None, ""), False
    for clause, verdict in zip(clauses, verdicts, strict=True):
        works = works if verdict is None else verdict
        for match in _MENTION.finditer(clause):
            word = (match["name"] or "").lower()
            if word and not _SMALL_WORD.fullmatch(word.replace(".", "-")):
                as_a_file = match["link"] == "-" and match["version"].count(".") > 1
                sure = match["bound"] == "==" or as_a_file or word in PROJECTS
                named = Mention(package_named(word), "", sure)
                foreign = named.package is None
            elif word not in ("", "to", "or"):  # "on Python 3.9 with 1.2" has moved on from Python
                foreign = foreign and bool(re.match(r"3\.\d+$", match["version"]))
            if not foreign and as_version(match["version"]):
                bound = (match["bound"] or "").strip("=") and match["bound"]
                found.append(replace(named, version=match["version"], works=works, bound=bound))
    if len(found) == 2 and found[0].works == found[1].works is not None and _MOVE.search(sentence):
        found[0] = replace(found[0], works=not found[1].works)  # the verdict is on where the move ended
    yield from found
