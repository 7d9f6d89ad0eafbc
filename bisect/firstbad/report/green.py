"""What makes a suite pass, as labelled facts."""

from collections.abc import Iterator

from firstbad.groups import Green
from firstbad.report.facts import Fact, listed
from firstbad.report.phrase import Phrase, code, count, join, say, shorten
from firstbad.system.redact import redact

_LISTED = 8  # tests or packages; the JSON has them all


def outcome(green: Green, python: str) -> Phrase:
    """Say in one line what passes with what. `python` is the bad end's."""
    needed = [*map(code, green.requirements), *[say(f"Python {green.python}")] * (green.python != python)]
    what = f"{count(green.passed, 'test')} {'passes' if green.passed == 1 else 'pass'}"
    what = (
        f"{what} and {len(green.still_red):,} still fail"
        if green.still_red
        else f"the whole suite passes ({count(green.passed, 'test')})"
    )
    return say(
        "With ",
        join(", ", needed[:-1]),
        " and " * (len(needed) > 1),
        needed[-1] if needed else "no pin",
        f", {what}.",
    )


def of_green(green: Green, python: str, *, with_diff: bool) -> list[Fact]:
    edit = Fact(
        "Changed" if green.fixed else "What to do", tuple(_applying(green)), diff=green.diff * with_diff
    )
    found = [
        Fact("Python", (say(f"No pin makes it pass on Python {python}."),) * (green.python != python)),
        Fact("Install", tuple(say(code(name), " too, since nothing requires it") for name in green.missing)),
        Fact("Update", tuple(_update(green))),
        Fact(
            "Still red",
            tuple(listed([code(shorten(redact(test), 200)) for test in green.still_red], _LISTED)),
        ),
        edit,
        Fact("Then", tuple(map(say, green.notes if green.fixed else ()))),
    ]
    return [fact for fact in found if fact.lines]


def _applying(green: Green) -> Iterator[Phrase]:
    if not green.requirements:
        return
    if green.fixed:
        yield say(
            "the project's requirements" if green.diff else "nothing: the project already asks for these"
        )
    elif green.refusal:
        yield say(
            "run again with ", code("--write-constraints FILE"), ", and give that file to pip install -c"
        )
        yield say(code("--fix"), " cannot edit this project: ", green.refusal)
    else:
        yield say(
            code("firstbad tests --fix"),
            " pins this in your requirements; ",
            code("--write-constraints FILE"),
            " writes it to a file",
        )


def _update(green: Green) -> Iterator[Phrase]:
    if green.updates_kept and green.updates_held_back:
        total = len(green.updates_kept) + len(green.updates_held_back)
        kept = join(" ", listed([*map(code, green.updates_kept)], _LISTED))
        yield say(f"keep {len(green.updates_kept):,} of the {total:,} raised pins: ", kept)
        yield say("hold back the rest, at ", join(" ", map(code, green.updates_held_back)))
