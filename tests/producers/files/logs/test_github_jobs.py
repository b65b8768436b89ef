import json

import pytest

from firstfault.core.errors import InputError
from firstfault.core.identity import Run, Step
from firstfault.producers.files.logs.find import find_jobs
from tests.support.log_files import JUNK, LOG, RUN, STAMPED, events, layout, write

STEP = {"name": "Test", "number": 2, "conclusion": "failure", "started_at": "2026-01-01T00:00:10.000Z"}
JOBS = [
    {
        "id": 11,
        "name": "test / gpu (3.11)",
        "run_attempt": 1,
        "workflow_name": "CI",
        "head_sha": "abc",
        "head_branch": "topic",
        "status": "completed",
        "conclusion": "failure",
        "html_url": "https://example.com/job/11",
        "runner_name": "gpu-1",
        "created_at": "2026-01-01T00:00:00Z",
        "started_at": "2026-01-01T00:00:05Z",
        "completed_at": "2026-01-01T08:01:00+08:00",
        "steps": [STEP],
        "added_later": {},
    },
    {"id": 12, "name": "部署", "conclusion": "skipped", "runner_name": None, "steps": None},
]
NEW_YEAR = 1_767_225_600


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "listing",
    [
        json.dumps({"total_count": 2, "jobs": JOBS}).encode(),
        json.dumps(JOBS, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode("utf-16"),
        (json.dumps({"jobs": JOBS[:1]}) + json.dumps({"jobs": JOBS})).encode("utf-8-sig"),
        json.dumps([{"jobs": JOBS[:1]}, {"jobs": JOBS[1:]}]).encode(),
        "\n".join(map(json.dumps, JOBS)).encode(),
    ],
    ids=["object", "list", "pages", "slurped", "lines"],
)
def test_a_job_list_describes_its_logs(listing):
    write({"run/jobs.json": listing, "run/11.log": LOG})
    tested, skipped = find_jobs(["run"], Run(RUN.repo, "7", branch="mine"))
    report, chunk, _ = events(tested)
    job = report.job
    assert (job.name, job.id, job.runner, job.url) == (JOBS[0]["name"], "11", "gpu-1", JOBS[0]["html_url"])
    assert (job.run.workflow, job.run.sha, job.run.branch) == ("CI", "abc", "mine")
    assert (report.queued_at, report.started_at, report.finished_at) == (
        NEW_YEAR,
        NEW_YEAR + 5,
        NEW_YEAR + 60,
    )
    assert report.steps == chunk.stream.steps == (Step("Test", "failure", 2, NEW_YEAR + 10),)
    assert (report.result, chunk.stream.source) == ("failure", "run/11.log")
    assert [(event.job.name, event.result, event.streams) for event in events(skipped)] == [
        ("部署", "skip", ())
    ]


def test_a_job_list_claims_rank_files_and_archive_names_but_not_strangers():
    claimed = ["./0_test  gpu (3.11).txt", "./11/workerlog.0"]
    write({"jobs.json": json.dumps(JOBS).encode()} | dict.fromkeys([*claimed, "99.log"], STAMPED))
    assert layout(".", name="rest") == [(JOBS[0]["name"], claimed), ("部署", []), ("rest", ["./99.log"])]


@pytest.mark.parametrize(("flag", "listed", "expected"), [(1, [2], [2]), (3, [1], [3]), (2, [1, 2], [1, 2])])
def test_attempts(flag, listed, expected):
    write({"jobs.json": json.dumps([{"id": n, "run_attempt": n} for n in listed]).encode()})
    assert [job.job.run.attempt for job in find_jobs(["."], Run(RUN.repo, "7", flag))] == expected


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"status": "in_progress", "conclusion": None}, "running"),
        ({"status": "completed", "conclusion": "something_new"}, "unknown"),
        ({"conclusion": "timed_out", "started_at": "soon"}, "timeout"),
        ({"conclusion": "cancelled"}, "cancellation"),
    ],
)
def test_results(fields, result):
    write({"jobs.json": json.dumps([{"id": 1, **fields}]).encode()})
    assert events(*find_jobs(["."], RUN))[0].result == result


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (b'{"jobs": [', "not valid JSON.*line 1"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"message": "Not Found"}', "not GitHub's list.*`id`"),
        (b'[{"id": 1, "name": "\\ud800"}]', "not GitHub's list"),
        (b'[{"id": 1, "run_attempt": 18446744073709551616}]', "not GitHub's list.*run_attempt"),
        (b'[{"id": 1, "steps": [{"number": 18446744073709551616}]}]', "not GitHub's list.*number"),
        (b" ", "is empty"),
        (JUNK, "binary"),
    ],
    ids=range(8),
)
def test_a_bad_job_list_is_named(listing, cause):
    write({"jobs.json": listing, "1.log": LOG})
    with pytest.raises(InputError, match=rf"jobs\.json .*{cause}"):
        find_jobs(["."], RUN)


def test_the_job_list_that_gh_run_view_prints():
    times = {"startedAt": "2027-01-15T08:00:00Z", "completedAt": "2027-01-15T08:00:05Z"}
    job = {"databaseId": 7, "name": "unit", "conclusion": "failure", "steps": [{"name": "Test", **times}]}
    write({"jobs.json": json.dumps({"jobs": [job | times]}).encode(), "7.log": LOG})
    (found,) = find_jobs(["."], RUN)
    report = events(found)[0]
    assert (found.job.name, len(found.logs), report.result) == ("unit", 1, "failure")
    assert report.finished_at - report.steps[0].started_at == 5


def test_a_run_that_never_started_spoils_no_other():
    write({"never/jobs.json": b'{"total_count": 0, "jobs": []}', "a.log": LOG})
    assert layout(".") == [("a", ["./a.log"])]
    with pytest.raises(InputError, match="no jobs or logs in never"):
        find_jobs(["never"], RUN)
