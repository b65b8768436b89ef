"""Plants the simulated repository's problems, and decides which of them strike a job."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from random import Random

from benchmarks.simulation import faults
from benchmarks.simulation.assumptions import DAY, HOUR, MINUTE, Assumptions
from benchmarks.simulation.faults import Problem, Symptom, failing_test, source_file, unit_job

CASES = 10  # tests in a module


class Troubles:
    def __init__(self, random: Random, given: Assumptions, start: float) -> None:
        self._random, self._given = random, given
        self._errors = count()
        self._flakes = [self._flake(start) for _ in range(given.flaky_tests)]
        self._blips = [
            Problem("blip", (faults.CONNECTION,), given.blips),
            Problem("blip", (faults.RUNNER_LOST,), given.lost_runners),
        ]
        self.planted: list[Problem] = []
        for at in self._times(start, given.bad_runner_every):
            symptom, end = (
                random.choice([faults.GPU_FAULT, faults.DISK_FULL]),
                at + random.uniform(4, 24) * HOUR,
            )
            runner = f"runner-{random.randrange(given.runners)}"
            self.planted.append(Problem("bad_runner", (symptom,), 0.7, at, end, runner=runner))
        for at in self._times(start, given.outage_every):
            symptom = random.choice([faults.CONNECTION, faults.SERVER_ERROR])
            self.planted.append(Problem("outage", (symptom,), 0.6, at, at + random.uniform(30, 90) * MINUTE))

    def strike(
        self, job: str, runner: str, code_at: float, now: float, regression: Problem | None
    ) -> list[tuple[Problem, Symptom]]:
        """A fault of the machine ends a job before its code can fail. `code_at` is when it met the base."""
        machines = [p for p in self.planted if p.kind != "base_break" and p.start <= now < p.end]
        for problem in machines + self._blips:
            if problem.runner in ("", runner) and self._random.random() < problem.rate:
                problem.failures += 1
                return [(problem, problem.symptoms[0])]
        breaks = [p for p in self.planted if p.kind == "base_break" and p.start <= code_at < p.end]
        struck: dict[str, tuple[Problem, Symptom]] = {}  # a test fails only once
        for problem in [*self._current_flakes(now), *breaks, *([regression] if regression else [])]:
            symptoms = [symptom for symptom in problem.symptoms if symptom.job == job]
            if symptoms and self._random.random() < problem.rate:
                problem.failures += 1
                shown = [self._random.choice(symptoms)] if problem.kind == "flake" else symptoms
                struck |= {symptom.test or symptom.text: (problem, symptom) for symptom in shown}
        return list(struck.values())

    def break_base(self, modules: Sequence[int], pr: int, now: float) -> Problem:
        symptoms = self._symptoms(self._random.choice(["build", "test", "test", "train"]), modules)
        end = now + self._random.uniform(1, 10) * HOUR
        self.planted.append(Problem("base_break", symptoms, start=now, end=end, pr=pr))
        return self.planted[-1]

    def regression(self, modules: Sequence[int], pr: int, now: float) -> Problem:
        random, given = self._random, self._given
        kinds, weights = zip(*given.regression_kinds, strict=True)
        kind = random.choices(kinds, weights)[0]
        if kind == "test" and random.random() < given.hits_flaky_test:
            kind, symptoms = self._in_flaky_test(modules)
        else:
            symptoms = self._symptoms(kind, modules)
        return Problem("regression", symptoms, 0.5 if kind == "race" else 1.0, now, variant=kind, pr=pr)

    def _in_flaky_test(self, modules: Sequence[int]) -> tuple[str, tuple[Symptom, ...]]:
        """Seldom in a changed module, since few modules have a flaky test: the hardest case."""
        random = self._random
        flakes = [flake.symptoms[0] for flake in self._flakes]
        near = [symptom for symptom in flakes if symptom.file in map(source_file, modules)]
        first = random.choice(near if near and random.random() < self._given.in_changed_module else flakes)
        module = next(m for m in range(self._given.modules) if source_file(m) == first.file)
        others = self._broken_tests(module)[1:]
        if random.random() < self._given.same_error_as_flake:
            return "flaky test, same error", (first, *others)
        own = replace(first, text=f"{first.test} - {self._error()}", generic=False)
        return "flaky test, other error", (own, *others)

    def _symptoms(self, kind: str, modules: Sequence[int]) -> tuple[Symptom, ...]:
        random = self._random
        near = kind == "lint" or random.random() < self._given.in_changed_module
        module = random.choice(modules) if near else random.randrange(self._given.modules)
        match kind:
            case "test" | "race":
                return self._broken_tests(module)[: 1 if kind == "race" else CASES]
            case "generic":
                job = random.choice([unit_job(module), "train"])
                return (Symptom("unknown", faults.EXIT_ONLY, job, generic=True),)
            case "lookalike":
                symptom = random.choice([faults.CONNECTION, faults.SERVER_ERROR, faults.DISK_FULL])
                job = random.choice(faults.JOBS[1:])
                return (replace(symptom, job=job, file=source_file(module)),)
        category = {"lint": "lint", "build": "compile_error", "train": "exception"}[kind]
        return (Symptom(category, self._error(), kind, source_file(module)),)

    def _broken_tests(self, module: int) -> tuple[Symptom, ...]:
        """One test half of the time, two a quarter of the time, and so on."""
        size = next(n for n in count(1) if n == CASES or self._random.random() < 0.5)
        error = self._error()
        return tuple(failing_test(module, case, error) for case in self._random.sample(range(CASES), size))

    def _current_flakes(self, now: float) -> list[Problem]:
        for place, flake in enumerate(self._flakes):
            if now >= flake.end or flake.failures >= self._given.flake_patience:
                self._flakes[place] = self._flake(now)
        return self._flakes

    def _flake(self, now: float) -> Problem:
        random, given = self._random, self._given
        profile = random.choice([flake for flake in given.flakes if flake.rate <= given.tolerated_rate])
        module, case = random.randrange(given.modules), random.randrange(CASES)
        symptoms = tuple(failing_test(module, case, self._error()) for _ in range(profile.errors))
        if random.random() < given.generic_flakes:
            symptoms = (replace(symptoms[0], category="unknown", text=faults.EXIT_ONLY, generic=True),)
        return Problem("flake", symptoms, profile.rate, now, now + random.expovariate(1 / given.flake_life))

    def _error(self) -> str:
        return f"Error{next(self._errors)}: the values differ"

    def _times(self, start: float, every: float) -> Iterator[float]:
        at = start
        while (at := at + self._random.expovariate(1 / every)) < start + self._given.days * DAY:
            yield at
