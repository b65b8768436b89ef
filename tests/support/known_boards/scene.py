"""What the dashboards' known histories are written with.

Each board's module has `known(scene)`, a history short enough to work out on paper; `noise(scene)`, which
changes every panel that wrongly counts it; and `expected(scene)`, the rows of each query by its title.
"""

from dataclasses import dataclass
from statistics import NormalDist
from urllib.parse import quote, urlencode

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Job, Repo, Run

HOUR, DAY = 3_600, 86_400
FIRST = 1_598_918_400  # a midnight in UTC
LAST = FIRST + 30 * DAY

# Whoever opens a pull request chooses such names.
MAIN = "main'); DROP TABLE job_rows; --"
TOPIC = "topic\\"
WORKFLOW = 'CI $__dateFilter(at) $repo {x:String} %s, "训练"'
GPU = "a100\\' OR 1=1 OR hardware = '"
CPU = "cpu"


def midnight(day):
    return FIRST + day * DAY


def noon(day):
    return midnight(day) + 12 * HOUR


@dataclass(frozen=True)
class Scene:
    """Where and when a history takes place."""

    repo: Repo
    branch: str = MAIN
    workflow: str = WORKFLOW
    hardware: str = GPU
    shift: int = 0  # seconds
    tag: str = ""  # keeps apart the ids of scenes in one repository

    def job(self, run, name, at, result="success", *, attempt=1, waited=None, took=600, **fields):
        """A job's last verdict. The run's number also gives its commit."""
        at, key = at + self.shift, f"{self.tag}{run}"
        branch, pr = fields.pop("branch", self.branch), fields.pop("pr", None)
        own = {"hardware": self.hardware, "url": f"https://ci.example/{key}", "runner": ""}
        own = {field: fields.pop(field, usual) for field, usual in own.items()}
        return Verdict(
            at=at,
            repo=self.repo,
            job_key=f"{name}-{key}-{attempt}",
            version=2,
            job=Job(Run(self.repo, key, attempt, self.workflow, sha(key), branch, pr=pr), name, **own),
            result=result,
            settled=result != "running",
            queued_at=None if waited is None else at - waited,
            started_at=at,
            finished_at=None if took is None else at + took,
            **fields,
        )

    def page(self, path, **fields):
        place = {"host": self.repo.host, "repo": self.repo.name.lower()}
        return f"{path}?{urlencode(place | fields, quote_via=quote)}"

    def links(self, run, name, attempt=1):
        """The last columns of a row that leads to a job."""
        return *in_ci(run), self.page("/run", run=run, attempt=attempt, job=f"{name}-{run}-{attempt}")


def sha(run):
    return f"{run}".ljust(40, "f")


def in_ci(run):
    return f"https://ci.example/{run}", "open"


def wilson(hits, tries):
    """The rates from which the observed one is 1.96 standard errors away: the roots of a quadratic."""
    seen, pull = hits / tries, NormalDist().inv_cdf(0.975) ** 2 / tries
    a, b, c = 1 + pull, -(2 * seen + pull), seen**2
    return tuple((-b + sign * (b * b - 4 * a * c) ** 0.5) / (2 * a) for sign in (-1, 1))
