"""A nightly job on the local GitHub, 20 merges of which one changes it, and runners for its probes."""

from firstfault.core.identity import short_hash
from tests.support.github_sources import REPO, job_log
from tests.support.programs import ROOT

WORKFLOW = (ROOT / "deploy/github/probe.yml").read_text()
BISECT = f'[[bisect]]\nrepo = "{REPO}"\nworkflow = "probe.yml"\n'
COMMITS = [short_hash("commit", n, length=40) for n in range(21)]
CULPRIT, BROKEN, FIRST_PR = 13, 10, 100
LOSSES = (2.5, 2.25, 2.0, 1.75, 1.5, 1.25)


def training(drift=0.0, speed=100):
    losses = (loss + drift * (step >= 4) for step, loss in enumerate(LOSSES, 1))
    steps = "".join(f"loss: {loss:#.17g}, global_step: {step}\n" for step, loss in enumerate(losses, 1))
    return f"{steps}kpis\ttrain_speed\t{speed}\n"


class Nightly:
    def __init__(self, github, bad_output=None, bad_status=0):
        self.github, self.bad = github, (bad_output or training(2e-6), bad_status)
        github.dispatches.add_workflow("probe.yml", WORKFLOW)
        for number, sha in enumerate(COMMITS):
            github.dispatches.commit(sha, pr=FIRST_PR + number)
        self.pull = github.pulls.open(REPO, FIRST_PR + CULPRIT, sha="c" * 40)
        github.pulls.close(self.pull, merged=True)

    def run(self, number):
        run = self.github.actions.start_run(REPO, workflow="Nightly", sha=COMMITS[number], event="schedule")
        self._finish(run, "sft", number)

    def run_probes(self):
        """Return whether any was waiting."""
        waiting = [
            (run, own) for run, _, own in self.github.dispatches.started if run["status"] != "completed"
        ]
        for run, inputs in waiting:
            self._finish(run, inputs["job"], COMMITS.index(inputs["commit"]))
        return bool(waiting)

    def probe_ids(self):
        posts = (request for request in self.github.writes() if request.path.endswith("/dispatches"))
        return [request.body["inputs"]["probe"] for request in posts]

    def _finish(self, run, job, number):
        output, status = self.bad if number >= CULPRIT else (training(), 0)
        if number == BROKEN:
            output, status = "ModuleNotFoundError: No module named 'rope'", 1
        steps = [
            {
                "name": "Train",
                "number": 1,
                "status": "completed",
                "conclusion": ("success", "failure")[status],
            }
        ]
        self.github.actions.run_job(run, job, steps[0]["conclusion"], job_log(output, status), steps=steps)
        self.github.actions.end_run(run)
