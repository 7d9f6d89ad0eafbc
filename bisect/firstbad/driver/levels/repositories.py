"""From two installs of a dependency, of which at least one came from git, to its releases and commits."""

from firstbad.driver.ends.versions import End, line_up
from firstbad.driver.findings import Pair
from firstbad.driver.from_git import GitPin
from firstbad.driver.session import Session
from firstbad.driver.subject import Subject
from firstbad.index.releases import find_release
from firstbad.observe.observation import Observation, Undecided
from firstbad.outcome import Outcome


def from_git(subject: Subject, *sides: Observation) -> bool:
    """Whether both sides have the package, each as a release or a commit, and one as a commit."""
    pins = [side.recipe.versions.get(subject.name) for side in sides]
    known = (GitPin.of(pin) or find_release(subject.project.releases, pin or "") for pin in pins)
    return any(map(GitPin.of, pins)) and all(known)


def between_installs(
    session: Session, subject: Subject, passing: Observation, failing: Observation
) -> tuple[Pair, tuple[str, ...]]:
    """Return the two as they are built here, and the line of releases on which they lie."""
    project, pins = subject.project, [side.recipe.versions[subject.name] for side in (passing, failing)]
    history = project.open(next(filter(None, map(GitPin.of, reversed(pins)))).repository)

    def name(pin: str) -> str:
        if release := find_release(project.releases, pin):
            return release.version
        commit = GitPin.of(pin)
        assert commit
        if not history.resolve(commit.sha):
            raise Undecided(
                f"{subject.name} is to blame, but no branch of it has {commit.sha[:10]} any more."
            )
        return commit.sha

    good, bad = map(name, pins)
    # uv built these two. The commits between them are built here, so these must be too.
    new, old = session.scheduler.map(
        lambda n: session.prober.observe(subject.candidate(n), "end"), [bad, good]
    )
    if (new.outcome, old.outcome) != (Outcome.FAILURE, Outcome.PASS):
        raise Undecided(f"{subject.name} is to blame, but built from its repository, {old} and {new}.")
    return Pair(new, old), line_up(project, End(good), End(bad))
