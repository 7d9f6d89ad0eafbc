"""The versions that a report names, in lists and in sentences, and what it says about each."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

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
    rf"[-*#| ]*({NAME})(?:\.__version__| version)?(?: \(.{{1,20}}\))? *[:|] *v?({_VERSION})(?: *\(.*| *\|)?",
    re.IGNORECASE,
)
_SHOWN = re.compile(rf"^Name: ({NAME})\nVersion: ({_VERSION})$", re.MULTILINE)
_MENTION = re.compile(
    rf"""(?:(?<![\w./\\-])(?P<name>{NAME})(?:\[[\w,]+\])?
           (?P<link>[ ]versions?[ :]*(?:is[ ]|to[ ])?|[ ]to[ ]|[ ]from[ ]|[ @-]|:[ ]|(?=[<>=])))?
        (?P<bound>[<>]=?|==?)?[ ]?(?<![\w./\\])v?(?P<version>{_VERSION}|\d+(?=\.x))(?:\.[x*])?
        (?![\w/\\%]|\.\d|[ ]?(?:[kmg]i?b|m?s|sec\w*|min\w*|hours?|times|x)\b)""",
    re.VERBOSE | re.IGNORECASE,
)
_SMALL_WORD = re.compile(
    r"""an?|the|i[nst]|on|at|to|of|by|as|or|and|but|for|from|with|was|are|than|since|after|before|until|between
      |both|only|also|not|now|then|when|while|under|above|below|versions?|release[sd]?|tag|latest|newest|stable
      |current|old|new|use[sd]?|using|run(ning)?|tr(y|ied)|test(ed)?|install(ed|ing)?|(up|down)grad\w+|updat\w+
      |revert\w*|back|pin\w*|work\w*|fail\w*|broken?|fine|ok|good|bad|got|have|has|expected|actual|e-g|i-e
      |vs|versus|compared|unlike|mov(ed?|ing)|switch\w*|bump(ed|ing)?|migrat(ed|ing)|went|going|previously""",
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
# How a sentence sets two versions against each other, and which of them its verdict is about.
_ABOUT_THE_SECOND = re.compile(
    r"^(?>.*?\bfrom\b.*?\d).*(?:\bto\b|->|→)|\d *(?:->|=>|→) *v?\d|\bbetween\b", re.I
)
_ABOUT_THE_FIRST = re.compile(
    r"^(?>.*?\d\b).*\b(?:from|previously|compared (?:to|with)|than|unlike|instead of)\b\D{1,40}\d+\.", re.I
)
_ABOUT_NEITHER = re.compile(r"^(?>.*?\d\b)(?>.*?\b(?:vs|versus)\b).*\d", re.I)
_UPGRADE = re.compile(r"\b(?:(?:up|down)grad|updat|revert|bump|migrat|mov(?:ed|ing)|switch)", re.I)
_ALIKE = re.compile(r"\b(?:also|both|still|as well|same|either|neither)\b(?! (?:code|script|input))", re.I)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bvs\.) +", re.I)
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


def read_prose(lines: Sequence[str], known: Collection[str]) -> list[Mention]:
    """`known` names are packages for certain."""
    plain = (re.sub(r"[`*]|\S+://\S+", "", line) for line in lines)
    sentences = (part for line in plain for part in _SENTENCE_END.split(line))
    with_numbers = (_straight(sentence) for sentence in sentences if re.search(r"\d\.[\dx]", sentence))
    return [
        each for sentence in with_numbers for each in _opposed(_mentions(sentence, known), sentence, known)
    ]


def verdict_of(words: str) -> bool | None:
    """Whether they say that something works."""
    if re.search(r"(?i)\b(?:work[ -]?around|solution|(?:to|the|temporary) fix)\b|^\W*fix\b", words):
        return True
    return _verdict(_straight(words))


def is_small_word(word: str) -> bool:
    return bool(_SMALL_WORD.fullmatch(word.lower().strip(".").replace(".", "-")))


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


def _straight(words: str) -> str:
    """A stray byte is most often an apostrophe or a no-break space."""
    return re.sub(f"\u2019|(?<=n){STRAY}(?=t\\b)", "'", words).replace(STRAY, " ")


def _verdict(clause: str) -> bool | None:
    return next((works for words, works in _VERDICTS if words.search(clause)), None)


def _mentions(sentence: str, known: Collection[str]) -> list[Mention]:
    """A clause with no verdict shares its neighbour's, as in "works in 1.0, 1.1 and 1.2"."""
    clauses = _CLAUSE.split(sentence)
    verdicts = list(map(_verdict, clauses))
    works = next((verdict for verdict in verdicts if verdict is not None), None)
    found: list[Mention] = []
    named, foreign = Mention(None, ""), False
    for clause, verdict in zip(clauses, verdicts, strict=True):
        works = works if verdict is None else verdict
        for match in _MENTION.finditer(clause):
            word = (match["name"] or "").lower()
            if (match["link"] or "").lower() == " from " and package_named(word) not in (None, *known):
                word = "from"  # as in "it crashes from 1.2 on"
            if word and not is_small_word(word):
                as_a_file = match["link"] == "-" and match["version"].count(".") > 1
                sure = match["bound"] == "==" or as_a_file or word in PROJECTS
                named = Mention(package_named(word), "", sure)
                foreign = named.package is None
            elif word not in ("", "to", "or", "vs"):  # "on Python 3.9 with 1.2" has moved on from Python
                foreign = foreign and bool(re.match(r"3\.\d+$", match["version"]))
            if not foreign and as_version(match["version"]):
                bound = (match["bound"] or "").strip("=") and match["bound"]
                found.append(replace(named, version=match["version"], works=works, bound=bound))
    return found


def _opposed(found: list[Mention], sentence: str, known: Collection[str]) -> list[Mention]:
    """Of two versions with one verdict or none, as in "moved to 1.3 from 1.2 and it fails", one works."""
    if len(found) != 2 or found[0].works != found[1].works or _ALIKE.search(sentence):
        return found
    first, second = found
    package = first.package or second.package
    if second.package not in (package, None) or Version(first.version) == Version(second.version):
        return found
    way = next(
        (each for each in (_ABOUT_THE_SECOND, _ABOUT_NEITHER, _ABOUT_THE_FIRST) if each.search(sentence)),
        None,
    )
    # "A loss of 0.5 vs 2.5" compares no versions.
    versions = package in known or first.version.count(".") > 1 or _UPGRADE.search(sentence)
    if not way or not (versions or (way is _ABOUT_THE_SECOND and first.works is not None)):
        return found
    if first.works is None or (way is _ABOUT_NEITHER and not first.works):
        first_works = Version(first.version) < Version(second.version)
    else:
        first_works = first.works != (way is _ABOUT_THE_SECOND)
    return [
        replace(first, package=package, works=first_works),
        replace(second, package=package, works=not first_works),
    ]
