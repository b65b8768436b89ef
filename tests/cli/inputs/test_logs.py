from msgspec.structs import replace

from firstfault.cli.inputs.logs import find_logs, local_stage, verdicts_of
from firstfault.core.settings.root import Settings
from firstfault.streams.diagnose.failures import reader
from firstfault.streams.report.summary.json import run_json
from firstfault.streams.report.summary.run import summary_of
from tests.support.failure_outputs import DIAGNOSTICS, TESTS


def test_a_diagnosis_that_is_compared_with_no_other_run_reads_no_set_and_says_the_same(tmp_path, monkeypatch):
    for number, output in enumerate([*TESTS.values(), *(output for output, _ in DIAGNOSTICS.values())]):
        (tmp_path / f"{number}.log").write_text(output)
    settings = Settings()
    jobs = [(job, list(events)) for job, events in find_logs([str(tmp_path)], settings)]

    def diagnosis(**options):
        verdicts = verdicts_of(local_stage(settings, **options), jobs)
        summary = run_json(summary_of([replace(one, at=0.0) for one in verdicts], {}, guess=True))
        return summary, any(verdict.failures.whole for verdict in verdicts)

    summary, is_any_whole = diagnosis(with_sets=True)
    assert is_any_whole
    monkeypatch.delattr(reader, "feed")
    assert diagnosis() == (summary, False)
