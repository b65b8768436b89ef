"""Any text is a log, so nothing here may be refused."""

import json
import re

from firstfault.core.baselines import pin_for_analysis
from firstfault.core.events.jobs import JobReported
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Stream
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import Chunker
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from firstfault.streams.report.summary.json import job_json
from tests.support.framing import exited, gitlab_stage, script, stamped, travis_command
from tests.support.losses import LOSSES, checker_lines, series, trainer_lines
from tests.support.mutations import mutants, mutated, naming, seeds
from tests.support.runner_outputs import SAMPLES
from tests.support.runners import TRACEBACK, make_job, pipeline_rig

TRAINING = [
    trainer_lines(LOSSES) + checker_lines(4.0, 4.25),
    "{'loss': 4.5, 'epoch': 0.1}\n{'loss': 4.4, 'epoch': 0.2}\n{'train_runtime': 12.5}\n",
    " iteration 1/ 100 | elapsed time per iteration (ms): 120.5 | lm loss: 4.5E+00 |\n" * 2,
    "[rank1]: step: 2  loss: 4.5  memory: 1.2GiB(3.1%)  tps: 1,200\nEpoch(train) [1][10/196] loss: 4.5\n",
    "Epoch 0: 50%|##| 10/20 [00:01<00:01, 9.5it/s, train_loss=4.5]\rstep,loss\n1,4.5\n2,4.25\n",
    "kpis\ttrain_speed\t120.5\nkpis\ttrain_speed\t121\nkpis\ttest_acc\t0.5\n",
    "  rank      : 1 (local_rank: 1)\n  exitcode  : -9 (pid: 7)\n",
    "LAUNCH INFO 2026-01-01 00:00:00,1 Exit code 1\n",
]
OUTPUTS = [
    [TRACEBACK],
    TRAINING,
    [text for text, _ in SAMPLES.values()],
    ["\n".join([*rule.examples, ""]) for rule in builtin_rules().own],
]
SYSTEMS = [
    lambda text: text,
    lambda text: stamped(script("make"), text, exited(1), "Cleaning up orphan processes"),
    lambda text: travis_command("make", text, code=2) + "Done. Your build exited with 1.\n",
    lambda text: gitlab_stage("step_script", text) + "ERROR: Job failed: exit code 1\n",
    lambda text: f"[Pipeline] stage\n[Pipeline] {{ (Test)\n{text}[Pipeline] }}\nFinished: FAILURE\n",
    lambda text: f"~~~ Running commands\n\x1b_bk;t=17\x07{text}🚨 Error: The command exited with status 1\n",
    lambda text: f"##teamcity[blockOpened name='a|0x00e9']\n{text}##teamcity[buildProblem description='b']\n",
]
WITH_SECRETS = [
    b"git clone https://ci:let@me/in@git.example.com:8443/a.git\n+ curl -u ci:letmein https://example.com\n",
    b"::add-mask::hunter22\nhunter22 aHVudGVyMjI=\n+ export HF_TOKEN='two words'\n",
    b"> Authorization: Basic Y2k6cA==\n",
    b"-----BEGIN RSA PRIV" + b"ATE KEY-----\n" + b"a1B2" * 16 + b'\n{"password": "a\\"b", "n": 1}\n',
]


def damaged_log(chance):
    parts = [chance.choice(chance.choice(OUTPUTS)).encode() for _ in range(3)]
    output = b"".join(mutated(part, chance, parts) for part in parts).decode(errors="surrogateescape")
    log = chance.choice(SYSTEMS)(output).encode(errors="surrogateescape")
    return mutated(log, chance, [log])


def diagnosed(blocks):
    """Go through every stage, with state and events encoded as on a server."""
    rig, job, stream = pipeline_rig(), make_job(), Stream("log", "finished")
    chunker = Chunker(job, stream, Redactor())
    chunks = [chunk for block in blocks for chunk in chunker.feed(block, rig.now)]
    report = JobReported(at=rig.now, job=job, streams=(stream.id,))
    rig.send(*pin_for_analysis(series(LOSSES)), report, *chunks, *chunker.close(rig.now))
    return job_json(rig.last(Verdict), "zh", explain=True)


def test_a_damaged_log_gets_one_sound_verdict_however_it_is_cut():
    findings = 0
    for chance in seeds(20):
        log = damaged_log(chance)
        cut = chance.randint(0, len(log))
        with naming((log[:cut], log[cut:])):
            job = diagnosed([log])
            assert job["settled"]
            assert json.dumps(job, allow_nan=False) == json.dumps(diagnosed([log[:cut], log[cut:]]))
            for finding in job["findings"]:
                first, last = finding["lines"]
                assert 1 <= first <= finding["line"] <= last <= log.count(b"\n") + 1
        findings += len(job["findings"])
    assert findings


def test_redaction_keeps_the_lines_of_damaged_text():
    for text in mutants(WITH_SECRETS, 300):
        lines = re.findall(rb".*\n", text + b"\n")
        with naming(lines):
            redacted = Redactor().redact(b"".join(lines))
            assert redacted.count(b"\n") == len(lines)
            assert redacted == b"".join(map(Redactor().redact, lines)) == Redactor().redact(redacted)
