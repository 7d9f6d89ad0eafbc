"""Which operator is named, given what the agent reports. It is the real torch's turn in `test_torch.py`."""

from dataclasses import dataclass
from types import SimpleNamespace

import msgspec
import pytest

from firstbad.driver.values import operator
from firstbad.driver.values.inspector import AgentReply
from firstbad.observe.criterion import Failure
from firstbad.observe.journal import Journal
from firstbad.probe.agent.values import ANSWER
from firstbad.probe.request import Raised, Run
from firstbad.result import Values
from firstbad.values.calls import Call, CallDifference, Recording, Replay, Written
from firstbad.values.source import Located

FAILS = Run(code=1, raised=Raised(("AssertionError",), "wrong"))
FAILING, PASSING = SimpleNamespace(run=FAILS, recipe=None), SimpleNamespace(run=Run())


@dataclass
class Agent:
    """The script calls `first`, `second` and `third`."""

    differing: dict  # how much each does
    needed: set  # for the script to pass
    unsteady: tuple = ()
    shows_alone: bool = True

    def watching(self, side, name, data=b"", calls=(), **task):
        if name == "substitute":
            return AgentReply(Run() if self.needed <= {call.name for call, _ in calls} else FAILS, {})
        return said(Recording(tuple(Call(n, n, n, Written("")) for n in ("first", "second", "third"))))

    def alone(self, side, name, data, env=(), calls=(), raises=False, **task):
        if name == "kernel":  # a call that crashes leaves no answer
            return said({} if raises else Located(inputs={"a": Values("float32", nans=3)}))
        names = self.differing if side is FAILING else self.unsteady
        sides = Values(text="0"), Values(text="1")
        found = (
            CallDifference(n, "value", *sides, size=self.differing[c.name])
            for n, c in enumerate(calls)
            if c.name in names
        )
        return said(Replay(tuple(found)))

    def run(self, side, source):
        return side.run if self.shows_alone else Run()

    def ends_alike(self, answer, side):
        return True


def said(answer):
    return AgentReply(Run(), {f"{ANSWER}.json": msgspec.json.encode(answer)})


def search_with(monkeypatch, agent):
    monkeypatch.setattr(operator, "Inspector", lambda session: agent)
    session = SimpleNamespace(
        journal=Journal(lambda event: None),
        prober=SimpleNamespace(criterion=Failure("")),
        runner=SimpleNamespace(read=lambda recipe, paths: {}),
    )
    return operator.OperatorSearch(session, SimpleNamespace(failing=FAILING, other=PASSING, passing=PASSING))


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        (Agent({"second": 1}, {"second"}), ["second"]),
        (Agent({"first": 1, "third": 0.01}, {"third"}), ["third"]),
        (Agent({"first": 1, "second": 1, "third": 1}, {"first", "third"}), ["first", "third"]),
        (Agent({"first": 1, "second": 1}, {"first"}, unsteady=("first",)), None),
        (Agent({"first": 1}, {"some Python"}), None),
        (Agent({"first": 1}, set()), None),
        (Agent({"first": 1}, {"first"}, shows_alone=False), None),
        (Agent({}, {"first"}), None),
    ],
)
def test_only_an_operator_that_differs_and_cures_is_named(monkeypatch, agent, named):
    shown = search_with(monkeypatch, agent).find(may_differ=True)
    assert (shown and [shown.call.name, *shown.operator.together_with]) == named


def test_the_inputs_are_summarised_without_making_a_call_that_may_crash(monkeypatch):
    search = search_with(monkeypatch, Agent({"second": 1}, {"second"}))
    assert search.located(search.find(may_differ=True)).operator.inputs["a"].nans == 3
