"""Taking the secrets out of a run, before it is judged, stored or cut short."""

import json
from contextlib import suppress
from dataclasses import replace
from xml.etree import ElementTree

from firstbad.probe.request import Raised, Run
from firstbad.system.redact import Redact, redact_json, redactor


def redacted(run: Run) -> Run:
    redact = redactor()
    return replace(
        run,
        output=redact(run.output),
        printed=redact(run.printed),
        raised=run.raised and _error(run.raised, redact),
        innermost=tuple(_error(error, redact) for error in run.innermost),
        kept={name: _file(name, content, redact) for name, content in run.kept.items()},
    )


def _error(error: Raised, redact: Redact) -> Raised:
    return replace(error, message=redact(error.message))


def _file(name: str, content: bytes, redact: Redact) -> bytes:
    """JSON and JUnit XML are redacted value by value, so that they can still be read."""
    if not name.endswith((".json", ".xml")):
        return content
    with suppress(ValueError, RecursionError, LookupError, ElementTree.ParseError):
        if name.endswith(".xml"):
            return _xml(content, redact)
        return json.dumps(redact_json(json.loads(content), redact)).encode()
    return redact(content.decode(errors="replace")).encode()


def _xml(content: bytes, redact: Redact) -> bytes:
    """A test's name is kept, since it is run again by that."""
    root = ElementTree.fromstring(content.lstrip())
    for element in root.iter():
        element.text = element.text and redact(element.text)
        for name in element.attrib.keys() & {"message", "value"}:
            element.attrib[name] = redact(element.attrib[name])
    return bytes(ElementTree.tostring(root))
