"""Taking the secrets out of a run, before it is judged, stored or cut short."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from xml.etree import ElementTree

from firstbad.probe.request import Raised, Run
from firstbad.system.redact import Redact, redact_json, redactor


def redacted(run: Run, asked_for: Collection[str] = ()) -> Run:
    """Return the run without secrets. A plain file that was `asked_for` by name is firstbad's own."""
    redact = redactor()
    return replace(
        run,
        output=redact(run.output),
        printed=redact(run.printed),
        raised=run.raised and _error(run.raised, redact),
        innermost=tuple(_error(error, redact) for error in run.innermost),
        kept={name: _file(name, content, redact, name in asked_for) for name, content in run.kept.items()},
    )


def _error(error: Raised, redact: Redact) -> Raised:
    return replace(error, message=redact(error.message))


def _file(name: str, content: bytes, redact: Redact, is_own: bool) -> bytes:
    """Redact a kept file.

    JSON and XML are redacted value by value, so that they can still be read. Binary files stay.
    """
    if is_own and name.endswith(".jsonl"):
        return b"".join(_event(line, redact) for line in content.splitlines())
    if not name.endswith((".json", ".xml")):
        with suppress(UnicodeDecodeError):
            return content if is_own or b"\0" in content else redact(content.decode()).encode()
        return content
    with suppress(ValueError, RecursionError, LookupError, ElementTree.ParseError):
        if name.endswith(".xml"):
            return _xml(content, redact)
        value = json.loads(content)
        hidden = json.dumps(redact_json(value, redact))
        return content if hidden == json.dumps(value) else hidden.encode()
    return redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _event(line: bytes, redact: Redact) -> bytes:
    """Redact one event of a suite's run. A test's id is kept, since it is run again by that."""
    with suppress(ValueError, AttributeError):
        event = json.loads(line)
        told = {key: redact(event[key]) for key in event.keys() & {"message", "text", "stopped", "ours"}}
        return json.dumps(event | told).encode() + b"\n"
    return b""  # it was killed while writing


def _xml(content: bytes, redact: Redact) -> bytes:
    """Redact an XML report. A test's name is kept, since it is run again by that."""
    root = ElementTree.fromstring(content.lstrip())
    whole = ElementTree.tostring(root)
    for element in root.iter():
        element.text = element.text and redact(element.text)
        for name in element.attrib.keys() & {"message", "value"}:
            element.attrib[name] = redact(element.attrib[name])
    hidden = bytes(ElementTree.tostring(root))
    return content if hidden == whole else hidden
