"""Chance that can be removed: a failure that comes and goes with Python's hash seed."""

from dataclasses import replace

from firstbad.observe.chance import HASH_SEED
from firstbad.observe.observation import Candidate, Observation
from firstbad.observe.prober import Prober
from firstbad.observe.shortcuts import SeedFound
from firstbad.outcome import Outcome

# Chance repeats five failures and five passes at most once in a thousand times.
_ALIKE = 5
_SEEDS = 15
_SEEDS_WITH_NO_PASS = 5  # where no run has passed yet, the failure may well be steady


def try_seeds(prober: Prober, bad: Candidate, known: list[Observation]) -> list[Observation]:
    """Run the bad end with one hash seed after another. Raises `SeedFound` if the seed decides the outcome.

    If it does not, these runs are as good as any, so they are returned.
    """
    chance, made = prober.chance, list[Observation]()
    is_set = any(entry.partition("=")[0] == HASH_SEED for entry in prober.program.probe(bad.recipe).env)
    if chance.seed_tested or is_set:
        return made

    def shows(seed: int) -> Outcome:
        made.append(replace(prober, seed=str(seed)).once(bad, "end"))
        return made[-1].outcome

    def always(outcome: Outcome, seed: int) -> bool:
        return all(shows(seed) == outcome for _ in range(_ALIKE - 1))

    passed = any(seen.outcome == Outcome.PASS for seen in known)
    seeds: dict[Outcome, int] = {}
    for seed in range(1, min(_SEEDS, chance.settings.max_runs) + 1):
        seeds.setdefault(shows(seed), seed)
        if made[-1].unclear or (seed == _SEEDS_WITH_NO_PASS and not passed and Outcome.PASS not in seeds):
            break
        if len(seeds) == 2:
            chance.seed_tested = True
            if all(always(side, seeds[side]) for side in (Outcome.FAILURE, Outcome.PASS)):
                chance.learn(made[seed - 1].among(made[:seed]), bad=True)
                raise SeedFound(str(seeds[Outcome.FAILURE]))
            break
    return made
