"""One HTML page for all cases. It runs no script and fetches nothing."""

from collections.abc import Sequence

from firstbad.report import facts, groups, probes, sweeps, values, words
from firstbad.report.escape import printable
from firstbad.report.phrase import count
from firstbad.result import Details, Result


def page(results: Sequence[tuple[Result, Details]]) -> str:
    import jinja2
    import markupsafe

    def as_text(value: object) -> object:
        return value if isinstance(value, markupsafe.Markup) else printable(str(value))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("firstbad.report"),
        autoescape=True,
        finalize=as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(count=count, facts=facts, probes=probes, sweeps=sweeps, words=words)
    environment.globals.update(values=values)
    breaks = groups.stored_timeline([result for result, _ in results])
    latest = max((result.date for result, _ in results), default="")
    return environment.get_template("page.html").render(results=results, breaks=breaks, latest=latest)
