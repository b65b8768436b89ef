"""`firstfault bisect`: finds the commit that made a command fail, its losses drift or a KPI move."""

import math
import os
import shutil
import signal
import sys
from argparse import Namespace
from pathlib import Path

from msgspec.structs import asdict

from firstfault.cli import pattern_cache
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.inputs.logs import local_stage
from firstfault.cli.inputs.probe_output import JOB, ProbeReader
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import print_table
from firstfault.cli.parser import Parser, add_format, number
from firstfault.core.bisection import Answer, Difference, Probe
from firstfault.core.errors import InputError
from firstfault.core.identity import short_hash
from firstfault.core.text.decoding import printable
from firstfault.producers.bisect import git, process
from firstfault.producers.bisect.relocation import relocated_command, relocated_paths
from firstfault.producers.bisect.session import Session, open_session
from firstfault.streams.diagnose.jobs.kpis import JOB_DURATION
from firstfault.streams.history.bisection_wording import (
    answer_words,
    conclusion,
    difference_words,
    tested_words,
)
from firstfault.streams.incidents.bisection.commits import CommitRange
from firstfault.streams.incidents.bisection.drifts import DriftFinder
from firstfault.streams.incidents.bisection.ends import Next
from firstfault.streams.incidents.bisection.search import difference_of, search

_SLOWEST, _SHORTEST_LIMIT = 10, 300.0  # times the longest run that passed; seconds
_ONLY_COMMITTED = (
    "The command ran in a worktree, which has only committed files. "
    "If it needs a build, untracked data or an installed copy of this code, use --in-place and build in it."
)


def main(parser: Parser) -> int:
    args = _parse(parser)
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    top = Path(git.git(Path.cwd(), "rev-parse", "--show-toplevel"))
    with open_session(top) as session:
        good, bad = git.resolve(top, args.good), git.resolve(top, args.bad)
        commits = CommitRange(good, git.commits_between(top, good, bad))
        try:
            answer = _Prober(args, session, commits).search()
        except KeyboardInterrupt:
            _say("stopped; the same command resumes the search")
            raise
    _print(answer, args, top)
    return 0 if answer.ending == "confirmed" else 1


def _parse(parser: Parser) -> Namespace:
    add = parser.add_argument
    parser.usage = "%(prog)s --good REV --bad REV [FLAGS] -- COMMAND..."
    add("--good", metavar="REV", required=True, help="a commit without the difference")
    add("--bad", metavar="REV", required=True, help="a later one with it")
    add("--kpi", metavar="NAME", default="", help=f"look only at this KPI, such as {JOB_DURATION}")
    add("--in-place", action="store_true", help="check commits out here, and keep untracked files")
    add("--max-probes", metavar="N", type=number(int, 2, 1000), default=100, help="runs (default: 100)")
    add("--timeout", metavar="SECONDS", type=number(float, 1), help="of a run (default: ten times a pass)")
    add("--restart", action="store_true", help="forget the runs of a search that was stopped")
    add("--verbose", action="store_true", help="show the command's output")
    add("command", nargs="+", metavar="COMMAND", help="the command and its arguments")
    add_format(parser)
    add_config(parser)
    args = parser.parse()
    if "/" not in args.command[0] and not shutil.which(args.command[0]):
        raise InputError(f"{args.command[0]!r}: command not found")
    return args


class _Prober:
    def __init__(self, args: Namespace, session: Session, commits: CommitRange) -> None:
        self.args, self.session, self.commits, self.here = args, session, commits, Path.cwd()
        pattern_cache.install()
        settings = load_settings(args.config)
        self.stage = local_stage(settings, with_sets=True)
        self.comparison = settings.precision.comparison(*settings.precision.name_case(JOB, None))
        question = short_hash(
            commits.good, commits.bad, args.command, self.here, args.kpi, args.in_place, self.comparison
        )
        saved = session.saved
        if args.restart or saved.question != question:
            saved.question, saved.probes, saved.reference = question, [], None

    def search(self) -> Answer:
        args, saved, announced = self.args, self.session.saved, False
        _say(
            f"{len(self.commits.commits):,} commits"
            + f"; resuming after {len(saved.probes)} runs" * bool(saved.probes)
        )
        if not args.in_place and git.has_changes(self.session.top):
            _say("your uncommitted changes are left alone, and are in none of the runs")
        with self.session.checkout(args.in_place, self.commits.good) as folder:
            while isinstance(step := search(self.commits, saved.probes, args.max_probes, args.kpi), Next):
                found = None if announced else difference_of(self.commits, saved.probes, args.kpi)
                if isinstance(found, Difference):
                    announced = True
                    _say(difference_words(found).en)
                saved.probes.append(self._probe(step, folder))
                self.session.save()
                if len(saved.probes) == 2 and not any(args.kpi in probe.kpis for probe in saved.probes):
                    self._refuse_kpi()  # most likely a mistyped name, and each run may take long
            if step.ending == "cannot_run":
                self._refuse_kpi()
            if step.ending == "confirmed" or step.probes < args.max_probes:
                saved.probes = []
            else:
                _say("that was the last run allowed; a higher --max-probes resumes the search")
        return step

    def _refuse_kpi(self) -> None:
        """Raise if one was named, and no failure explains why it is missing."""
        kpi, saved = self.args.kpi, self.session.saved
        if kpi and all(probe.passed for probe in saved.probes):
            last, saved.probes = saved.probes[-1], []
            raise InputError(
                f"{last.sha[:10]} prints no KPI named {kpi!r}; it has {', '.join(sorted(last.kpis))}"
            )

    def _probe(self, step: Next, folder: Path) -> Probe:
        args, top, saved = self.args, self.session.top, self.session.saved
        _say(f"run {len(saved.probes) + 1}: {_described(top, step.sha)}")
        self.session.visit(step.sha)
        command, here = args.command, folder / self.here.relative_to(top)
        here.mkdir(parents=True, exist_ok=True)
        # Python takes a file for unchanged if it has the same size and was written in the same second.
        environ = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="1", PWD=str(here))
        environ[process.MARK] = saved.mark
        if not args.in_place:
            command = relocated_command(command, self.here, top, folder)
            environ |= relocated_paths(environ, top, folder)
        longest = max((probe.kpis[JOB_DURATION] for probe in saved.probes if probe.passed), default=math.inf)
        finder = DriftFinder(self.comparison, saved.reference)
        reader = ProbeReader(self.stage, finder, step.until)

        def take(output: bytes) -> bool:
            if args.verbose:
                sys.stderr.buffer.write(output)
                sys.stderr.flush()
            return reader.take(output)

        seconds = args.timeout or max(_SLOWEST * longest, _SHORTEST_LIMIT)
        probe = reader.finish(step.sha, process.run(command, here, environ, seconds, take))
        if saved.reference is None and step.sha == self.commits.good and probe.passed:
            saved.reference = finder.losses
        _say(f"  {_outcome(probe, args.kpi)}")
        return probe


def _outcome(probe: Probe, kpi: str) -> str:
    if probe.faults:
        return f"failed: {probe.faults[0].text}"
    if kpi in probe.kpis:
        return f"{kpi} is {probe.kpis[kpi]:.6g}"
    if probe.drift:
        return f"its loss at step {probe.drift.place[1]} is {probe.drift.value}, unlike the good end's"
    if probe.passed:
        return ", ".join(["passed", *(f"{name} {value:.6g}" for name, value in list(probe.kpis.items())[:4])])
    return f"its losses are the good end's up to step {probe.reached[1]}" if probe.reached else "failed"


def _print(answer: Answer, args: Namespace, top: Path) -> None:
    if answer.ending in ("not_in_code", "no_difference", "cannot_run") and not args.in_place:
        _say(_ONLY_COMMITTED)
    if args.format == "json":
        difference = difference_words(answer.difference).en if answer.difference else None
        known = {"culprit": answer.culprit, "confirmed": answer.ending == "confirmed"}
        details = {name: asdict(answer)[name] for name in ("probes", "ending", "suspects", "evidence")}
        print_json(known | details | {"difference": difference, "conclusion": conclusion(answer).en})
        return
    print(printable(" ".join(words.en for words in answer_words(answer))))
    if answer.evidence:
        print()
        marks = dict.fromkeys(answer.suspects, ">")
        print_table(
            [(marks.get(e.sha, ""), _described(top, e.sha), tested_words(e).en) for e in answer.evidence]
        )


def _described(top: Path, sha: str) -> str:
    return f"{sha[:10]} {git.git(top, 'rev-list', '-1', '--format=%s', sha, '--').splitlines()[-1][:60]}"


def _say(message: str) -> None:
    print(printable(f"firstfault: {message}"), file=sys.stderr, flush=True)
