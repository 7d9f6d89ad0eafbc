"""When the script itself is to blame."""

from firstbad.observe.observation import Observation

TYPOS = frozenset({"SyntaxError", "NameError"})  # which no package can cause
_ADVICE = {
    "ModuleNotFoundError": "If that is no typo, add its package with --with.",
    "FileNotFoundError": "Put that file beside the script.",
    **dict.fromkeys((*TYPOS, "AttributeError", "ImportError"), "Correct the script."),
}


def script_fault(failing: Observation, kinds: frozenset[str] = frozenset(_ADVICE)) -> str | None:
    """Why the script is at fault, given that it passes nowhere, if its own line raised one of `kinds`."""
    raised = failing.run.raised
    if not (raised and raised.in_script) or kinds.isdisjoint(raised.kinds):
        return None
    if "UnboundLocalError" in raised.kinds:  # a kind of NameError that a package's values can cause
        return None
    advice = next(_ADVICE[kind] for kind in raised.kinds if kind in kinds)
    return f"The script itself fails, on line {raised.lines[-1]}: {failing.error}. {advice}"
