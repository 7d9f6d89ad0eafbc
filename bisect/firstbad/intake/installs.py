"""What a report's `pip install` lines, and its script's own header, ask for."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from firstbad.cases.header import read_header
from firstbad.cases.settings import parse_options
from firstbad.errors import InputError
from firstbad.intake.names import package_named
from firstbad.intake.versions import CURE, is_small_word

_COMMAND = re.compile(
    r"\b(?:(?:pip[\d.]*|pipenv|(?P<conda>conda|(?:micro)?mamba))(?: -\S+)* install|(?:uv|poetry|pdm) add) +"
    r"(?P<arguments>[^`&;|#]*)"
)
_WITH_A_VALUE = re.compile(
    r"-[rceifntpC]|--(requirement|constraint|editable|(extra-)?index(-url)?|find-links|(no|only)-binary|target"
    r"|prefix|channel|name|python|group|source|trusted-host|upgrade-strategy|progress-bar|cache-dir|timeout)"
)
# An error's advice names what was missing. With that installed, the error might not show.
_ADVICE = re.compile(
    r"\b(please|try|you (can|need|may|must|should)|requires?|required|to use)\b|Error:", re.I
)


@dataclass(frozen=True)
class InstallRequest:
    package: str
    extras: str  # with their brackets
    specifier: str
    cure: bool  # it is offered as a way round, so its version is not the one that fails


def read_installs(lines: Sequence[str], taken: Collection[int]) -> list[InstallRequest]:
    """Read the install commands in a report. `taken` lines are a traceback's."""
    installs, before, waiting = [], "", ""
    for number, line in enumerate(lines):
        line, waiting = waiting + line, ""
        if line.endswith("\\") and _COMMAND.search(line) and len(line) < 5000:
            waiting = line[:-1] + " "
            continue
        commands = list(_COMMAND.finditer(line))
        said = _COMMAND.sub("", line)
        if number not in taken and not _ADVICE.search(said):
            cure = CURE.search(said) or (before.endswith(":") and CURE.search(before))
            installs += [install for found in commands for install in _asked(found, bool(cure))]
        if not commands and line.strip() and not line.lstrip().startswith(("```", "~~~")):
            before = line.rstrip("* ")
    return installs


def read_own_header(lines: Sequence[str]) -> tuple[list[InstallRequest], str]:
    """Return the requirements and the `requires-python` of a PEP 723 header. Addresses are dropped."""
    try:
        header = read_header("\n".join(lines), Path("report"))
        python = str(SpecifierSet(str(header.get("requires-python", ""))))
        listed = parse_options({"with": header.get("dependencies")}, "{}").get("with_", ())
    except (InputError, InvalidSpecifier):
        return [], ""
    return [
        _install(asked, cure=False) for asked in map(Requirement, listed) if package_named(asked.name)
    ], python


def _install(asked: Requirement, cure: bool) -> InstallRequest:
    extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
    return InstallRequest(package_named(asked.name) or asked.name, extras, str(asked.specifier), cure)


def _asked(command: re.Match[str], cure: bool) -> Iterator[InstallRequest]:
    arguments = re.sub(r"(?<=\w) ?([=<>~!]=) ?(?=\d)", r"\1", command["arguments"]).strip()
    arguments, *more_sentences = re.split(r"(?<=\w)[.,](?: |$)", arguments)
    words = [word.strip("'\"\u2018\u2019\u201c\u201d") for word in re.split(r" \d?>", arguments)[0].split()]
    words = [
        word for word, last in zip(words, ["", *words], strict=False) if not _WITH_A_VALUE.fullmatch(last)
    ]
    words = [word for word in words if not word.startswith("-")]
    # Where the command runs on into a sentence, any further word may be the name of an unrelated package.
    in_a_sentence = more_sentences or any(map(is_small_word, words))
    for at, word in enumerate(words):
        if is_small_word(word):
            return
        try:
            asked = Requirement(re.sub(r"(?<=\w)=(?=\d)", "==", word) if command["conda"] else word)
        except InvalidRequirement:
            continue
        # conda has much that is no Python package, under names that an index gives to other things.
        plain = (
            not command["conda"] and not (at and in_a_sentence) and not re.search(r"\.(whl|gz|zip)$", word)
        )
        if package_named(asked.name) and not asked.url and (asked.specifier or plain):
            yield _install(asked, cure)
