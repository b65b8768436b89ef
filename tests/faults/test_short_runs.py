"""A short seeded run in each mode, and proof that its checks can fail."""

import subprocess
import sys
from copy import deepcopy

import pytest

from tests.faults import __main__ as command
from tests.faults import checks
from tests.faults.trial import Outcome, run_trial
from tests.support.kafka_broker import NoBroker, check_machine
from tests.support.programs import ROOT, missing

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pidfd and prlimit"),
    pytest.mark.timeout(1200),  # only against a hang: a busy machine starts each server slowly
]


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    return run_trial("embedded", 10, seed=1, outage=1, folder=tmp_path_factory.mktemp("faults"), say=print)


def test_ten_faults_lose_nothing_embedded(embedded):
    assert embedded.violations == []
    assert embedded.faults.total() == 10


@pytest.mark.kafka
def test_five_faults_lose_nothing_on_kafka():
    try:
        check_machine()
    except NoBroker as reason:
        missing(str(reason))
    run = [sys.executable, "-m", "tests.faults", "--mode", "cluster", "--faults", "5", "--outage", "1"]
    done = subprocess.run(run, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "events read again after a takeover" in done.stdout


def first(mapping):
    return next(iter(mapping.values()))


def failed(found):
    return next(job for (job,) in found.diagnoses.values() if job["findings"])


def repeat_with_another_byte(found):
    place, text = found.lines[0]
    found.lines.append((place, text + b" "))


def lose_every_copy_of_a_line(found):
    found.lines = [line for line in found.lines if line[0] != found.lines[0][0]]


def lose_a_paragraph(found):
    bodies = next(bodies for (repo, _), bodies in found.comments.items() if "explained" in repo)
    bodies[0] = bodies[0].replace("the configuration lacks", "")


def rewrite_cover(found, change):
    answers = first(found.covers)
    answers.add(change(*answers.pop()))


def rewrite_comment(found, change):
    bodies = first(found.comments)
    bodies[0] = change(bodies[0])


TAMPERINGS = {
    "lost line": lose_every_copy_of_a_line,
    "altered line": repeat_with_another_byte,
    "invented line": lambda found: found.lines.append((("0", 1, "nobody's", 1), b"")),
    "wrong verdict": lambda found: failed(found).update(partial=True),
    "changed diagnosis": lambda found: failed(found)["findings"][0].update(line=0),
    "invented job": lambda found: found.diagnoses.update({("0", 1, "ghost"): []}),
    "0 comments": lambda found: found.comments.popitem(),
    "2 comments": lambda found: first(found.comments).extend(first(found.comments)),
    "stale comment": lambda found: rewrite_comment(found, lambda _: "still running"),
    "changed comment": lambda found: rewrite_comment(found, lambda body: body + "."),
    "invented comment": lambda found: found.comments.update({("example/other", 1): ["failed"]}),
    "0 pages": lambda found: found.pages.popitem(),
    "2 pages": lambda found: first(found.pages).update(other=first(first(found.pages))),
    "wrong page": lambda found: first(first(found.pages))[-1]["payload"]["custom_details"].update(
        evidence=[]
    ),
    "invented page": lambda found: found.pages.update({"example/other": first(found.pages)}),
    "incidents of": lambda found: first(found.incidents).append("unpaged"),
    "no dead letter": lambda found: found.letters.pop(),
    "needless dead letter": lambda found: found.letters.add((b"a good event", "store")),
    "lost entry": lambda found: found.entries.pop(),
    "wrong cover": lambda found: rewrite_cover(found, lambda covered, reason: (not covered, reason)),
    "changed cover": lambda found: rewrite_cover(found, lambda covered, reason: (covered, reason + ".")),
    "repeated probe": lambda found: found.probes.append(found.probes[0]),
    "unfinished bisection": lambda found: first(found.bisections)[0].update(ending="running"),
    "wrong culprit": lambda found: first(found.bisections)[0].update(culprit="0" * 40),
    "stale comment on ('example/explained": lose_a_paragraph,
    "2 questions": lambda found: first(found.questions).append("another"),
    "repeated question": lambda found: first(found.questions).extend(first(found.questions) * 13),
}


@pytest.mark.parametrize("violation", TAMPERINGS)
def test_tampering_with_the_evidence_is_noticed(embedded, violation):
    ledger, found, undisturbed = embedded.evidence
    found = deepcopy(found)
    TAMPERINGS[violation](found)
    assert checks.violations(ledger, found, undisturbed)[0].startswith(violation)


def test_a_run_without_replays_fails():
    assert list(checks.replays({"repeated pages": 0, "repeated posts": 3})) == [
        "no replay: there were no repeated pages"
    ]


def test_a_word_that_names_no_fault_is_refused(capsys):
    with pytest.raises(SystemExit):
        command.main(["--mode", "embedded", "--only", "broker"])
    assert "no kind of fault is named like broker" in capsys.readouterr().err


def test_a_violation_is_printed_and_fails_the_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(command, "run_trial", lambda *_: Outcome(violations=["lost line 7"]))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert command.main(["--mode", "embedded"]) == 1
    assert "VIOLATION lost line 7" in capsys.readouterr().out
