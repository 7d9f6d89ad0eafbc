"""Made-up histories, and a driver for them. A line is spelt with one letter for each candidate's outcome."""

from firstbad.outcome import Outcome
from firstbad.search import Graph, Judgement, Search

SEEN = {
    "P": Judgement(Outcome.PASS),
    "F": Judgement(Outcome.FAILURE),
    "A": Judgement(Outcome.ANOTHER, error="AttributeError"),
    "B": Judgement(Outcome.ANOTHER, error="ImportError"),
    "K": Judgement(Outcome.ANOTHER, reworded=True, error="TypeError"),
    "U": Judgement(Outcome.UNTESTABLE, error="no build"),
    "-": Judgement(Outcome.UNTESTABLE, error="no file"),  # known without a probe
}


def line(size):
    return Graph.line(map(str, range(size)))


def drive(search, letter_of, jobs=1):
    """Probe until the search is done. Returns the rounds of probes."""
    rounds = []
    while probes := search.propose(jobs):
        assert len(probes) <= jobs
        for probe in probes:
            search.record(probe, SEEN[letter_of(probe)])
        rounds.append(probes)
        assert len(rounds) < 5000
    return rounds


def start(letters, ends=(0, -1), **options):
    search = Search(line(len(letters)), **options)
    for i in [end % len(letters) for end in ends] + [i for i, letter in enumerate(letters) if letter == "-"]:
        search.record(str(i), SEEN[letters[i]])
    return search


def search_line(letters, ends=(0, -1), jobs=1, **options):
    """The answer, and the probes that it took."""
    search = start(letters, ends, **options)
    rounds = drive(search, lambda probe: letters[int(probe)], jobs)
    return search.answer(), [int(probe) for probes in rounds for probe in probes]


def random_parents(rng, size, merges=0.25, reach=8):
    """A graph above the outside commit "base", all of it ancestors of the tip."""
    parents, heads = {}, []
    for name in map(str, range(size)):
        if len(heads) > 1 and rng.random() < merges:
            parents[name] = [heads.pop(0), heads.pop(rng.randrange(len(heads)))]
            heads.insert(0, name)
        elif heads and rng.random() > merges:
            i = rng.randrange(len(heads))
            parents[name], heads[i] = [heads[i]], name
        else:
            older = int(name) - rng.randint(1, reach)
            parents[name] = [str(older) if older >= 0 else "base"]
            heads.append(name)
    parents["tip"] = heads
    return parents


def descendants(parents, origin):
    found = {origin}
    for name, above in parents.items():
        if found.intersection(above):
            found.add(name)
    return found
