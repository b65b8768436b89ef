import gzip
import io
import json
import lzma
import os
import random
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pytest
import zstandard

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import JobReported, LogChunk, StreamEnded
from firstfault.core.identity import Repo, Run, Step
from firstfault.producers.files.logs import files
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs

RUN = Run(Repo("o/r"), "7")
LOG = b"building\nerror: no such file\n"
STAMPED = b"\xef\xbb\xbf2026-05-29T10:15:42.1234567Z building\n"
JUNK = random.Random(0).randbytes(5_000)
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


def write(contents):
    for name, data in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)


def zipped(contents, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.log"))
    return buffer.getvalue()


def events(imported, **options):
    return list(job_events(imported, origin="import", at=5.0, **options))


def text(imported):
    return b"".join(event.data for event in events(imported) if isinstance(event, LogChunk))


def layout(*paths, name=None):
    return [(job.job.name, [stream.source for stream, _ in job.logs]) for job in find_jobs(paths, RUN, name)]


def ids(*paths, name=None):
    return [(job.job, stream.id) for job in find_jobs(paths, RUN, name) for stream, _ in job.logs]


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("./a//build.log", LOG),
        ("build.log.gz", gzip.compress(LOG[:4]) + gzip.compress(LOG[4:])),
        ("build.log.zst", zstandard.compress(LOG[:4]) + zstandard.compress(LOG[4:])),
        ("build.zip", zipped({"build.log": LOG})),
        ("build.log.gz", LOG),
        ("build.log", gzip.compress(LOG)),
    ],
    ids=["plain", "gzip", "zstd", "zip", "already unpacked", "misnamed"],
)
def test_a_log_is_one_job(path, data):
    write({path: data})
    (imported,) = find_jobs([path], RUN)
    progress = []
    report, chunk, ended = events(imported, on_progress=progress.append)
    assert report == JobReported(at=5.0, origin="import", job=imported.job, streams=(chunk.stream.id,))
    assert (imported.job.name, chunk.stream.source, chunk.stream.kind) == ("build", path, "finished")
    assert (chunk.data, ended.lines, sum(progress), imported.size) == (LOG, 2, len(LOG), len(LOG))


@pytest.mark.parametrize(
    "data", [LOG, gzip.compress(LOG), zipped({"a.log": LOG})], ids=["plain", "gzip", "zip"]
)
def test_standard_input(data, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    (imported,) = find_jobs(["-"], RUN)
    assert (imported.logs[0][0].source, text(imported)) == ("-", LOG)


def test_a_pipe_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, LOG)
    os.close(writer)
    assert text(*find_jobs([f"/dev/fd/{reader}"], RUN)) == LOG
    os.close(reader)


def test_an_empty_file_is_a_job_with_no_lines():
    write({"a.log": b""})
    assert [type(event) for event in events(*find_jobs(["a.log"], RUN))] == [JobReported, StreamEnded]


@pytest.mark.parametrize(
    "data",
    [
        "错误 a\n".encode("utf-16"),
        "错误\n".encode("gb18030") * 50,
        b"\0" * 900 + LOG,
        b"\x1b[0m\b\b\a\r" * 50,
    ],
    ids=["utf-16", "gb18030", "hole", "terminal"],
)
def test_odd_text_is_not_taken_for_junk(data):
    write({"a.log": data})
    assert layout(".") == [("a", ["./a.log"])]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (JUNK, "is not a log: it is binary data"),
        (bytes(100), "binary data"),
        (tarred(), "tar archive"),
        (gzip.compress(LOG * 99)[:-12], "cut short"),
        (zstandard.compress(LOG * 99)[:-3], "cut short"),
        (gzip.compress(LOG)[:-8] + bytes(8), "damaged"),
        (zipped({"a.log": LOG})[:-30], "damaged"),
        (zipped({"a.log": LOG}, zipfile.ZIP_STORED).replace(b"error", b"ERROR"), "damaged"),
        (zipped({"a.log": LOG}, zipfile.ZIP_BZIP2), "not packed with Deflate"),
        (zipped({}), "holds no logs"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_is_named_before_anything_is_sent(data, cause):
    write({"good.log": LOG, "bad": data})
    with pytest.raises(InputError, match=f"bad.*{cause}"):
        find_jobs(["good.log", "bad"], RUN)


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match="cannot read gone: No such file"):
        find_jobs(["gone"], RUN)


def test_damage_anywhere_in_an_archive_is_an_input_error():
    rng, refused = random.Random(1), 0
    for whole in (zipped({"é/a.log": LOG, "b.log": LOG}), gzip.compress(LOG), zstandard.compress(LOG * 9)):
        for _ in range(250):
            data = bytearray(whole)
            data[rng.randrange(len(data))] = rng.randrange(256)
            write({"a.zip": data})
            try:
                for imported in find_jobs(["a.zip"], RUN):
                    events(imported)
            except InputError:
                refused += 1
    assert refused > 200


def test_expansion_is_bounded(monkeypatch):
    monkeypatch.setattr(files, "MAX_EXPANDED_BYTES", len(LOG) * 2)
    monkeypatch.setattr(files, "MAX_MEMBERS", 3)
    write({"plain.log": LOG * 3, "a.gz": gzip.compress(LOG * 3), "a.zip": zipped(dict.fromkeys("abc", LOG))})
    write({"many.zip": zipped(dict.fromkeys("abcd", b""))})
    assert layout("plain.log")
    for path, cause in [("a.gz", "expands"), ("a.zip", "expands"), ("many.zip", "holds over 3 files")]:
        with pytest.raises(InputError, match=f"{path} {cause}"):
            find_jobs([path], RUN)


def test_a_large_log_is_never_held_whole():
    write({"a.log.gz": gzip.compress(LOG * 1_000_000, 1)})
    tracemalloc.start()
    try:
        sent = job_events(*find_jobs(["a.log.gz"], RUN), origin="import", at=0)
        assert [event.lines for event in sent if isinstance(event, StreamEnded)] == [2_000_000]
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


def test_a_log_that_grows_is_read_as_it_was_found():
    write({"a.log": LOG})
    (imported,) = find_jobs(["a.log"], RUN)
    write({"a.log": LOG * 2})
    assert text(imported) == LOG


FOLDER = {
    "b/job10.txt": LOG,
    "b/job9.log.gz": gzip.compress(LOG),
    "console": LOG,
    "LICENSE-DATA": LOG,
    "labels.jsonl": LOG,
    "model.bin": JUNK,
    ".git/HEAD": LOG,
    "__MACOSX/a.log": LOG,
    "b/._job10.txt": LOG,
}


@pytest.mark.parametrize("root", ["logs", "logs.zip"])
def test_a_folder_gives_its_logs_and_nothing_else(root):
    write({f"logs/{name}": data for name, data in FOLDER.items()} | {"logs.zip": zipped(FOLDER)})
    Path("logs/loop").symlink_to(".")
    os.mkfifo("logs/pipe")
    expected = [("job9", "b/job9.log.gz"), ("job10", "b/job10.txt"), ("console", "console")]
    assert layout(root) == [(name, [f"{root}/{path}"]) for name, path in expected]


def test_an_archive_is_never_extracted(tmp_path):
    write({"in/a.zip": zipped({"../up.log": LOG, "/root.log": LOG})})
    assert [text(job) for job in find_jobs(["in/a.zip"], RUN)] == [LOG, LOG]
    assert [path.name for path in tmp_path.rglob("*.*")] == ["a.zip"]


def test_sibling_worker_logs_are_one_job():
    names = ["sft/workerlog.10", "sft/workerlog.2", "sft/lora.workerlog.0", "pt/workerlog.0"]
    write(dict.fromkeys(names, LOG))
    jobs = find_jobs(names, RUN)
    ranks = [(job.job.name, [(stream.kind, stream.rank) for stream, _ in job.logs]) for job in jobs]
    assert ranks == [("sft", [("rank", 2), ("rank", 10)]), ("lora", [("rank", 0)]), ("pt", [("rank", 0)])]


@pytest.mark.parametrize("root", ["run", "run.zip"])
def test_the_archive_of_a_run_gives_each_line_once(root):
    steps = ["lint/1_Set up job.txt", "lint/2_Run it.txt"]
    members = dict.fromkeys(
        ["0_build.txt", "build/2_Compile.txt", "build/system.txt", "1_docs.txt", *steps], STAMPED
    )
    write({f"run/{name}": data for name, data in members.items()} | {"run.zip": zipped(members)})
    assert layout(root) == [
        ("build", [f"{root}/0_build.txt"]),
        ("docs", [f"{root}/1_docs.txt"]),
        ("lint", [f"{root}/{step}" for step in steps]),
    ]
    assert [stream.step for stream, _ in find_jobs([root], RUN)[2].logs] == ["Set up job", "Run it"]


def test_other_numbered_files_keep_their_names_and_are_all_read():
    write(dict.fromkeys(["1_build.txt", "build/2_more.txt", "3_a.txt"], LOG))
    assert [name for name, _ in layout(".")] == ["1_build", "3_a", "2_more"]


def test_ids_follow_the_content_not_the_place():
    write({"a/x.log": LOG, "copy/x.log": LOG, "b/x.log": LOG.upper()})
    assert ids("a/x.log") == ids("./a") == ids("copy/x.log") == ids("a", "a/x.log")
    for different in (ids("a") + ids("b"), ids("a", "copy")):
        assert len({job for job, _ in different}) == len({stream for _, stream in different}) == 2
    assert ids("a", name="one")[0][1] != ids("a", name="two")[0][1]


def test_a_name_makes_one_job():
    write({"a/x.log": LOG, "b/x.log": LOG, "b/workerlog.0": LOG})
    found = ids("a", "b", name="train")
    assert {(job.name, job.instance) for job, _ in found} == {("train", "")}
    assert len({stream for _, stream in found}) == 3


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


def test_copies_and_leftovers_beside_a_log_are_no_jobs():
    leftovers = ["a.log~", "#a.log#", "a.log.bak", "a.log.crdownload", "a.log:Zone.Identifier", "Icon\r"]
    write(dict.fromkeys(["a.log", *leftovers], LOG))
    assert [found.job.name for found in find_jobs(["."], RUN)] == ["a"]


def test_a_log_that_cannot_be_unpacked_is_not_passed_over():
    write({"a.log": LOG, "b.log.xz": lzma.compress(LOG), "a.data.xz": lzma.compress(LOG)})
    with pytest.raises(InputError, match=r"b\.log\.xz .* other than gzip"):
        find_jobs(["."], RUN)


def test_a_run_that_never_started_spoils_no_other():
    write({"never/jobs.json": b'{"total_count": 0, "jobs": []}', "a.log": LOG})
    assert layout(".") == [("a", ["./a.log"])]
    with pytest.raises(InputError, match="no jobs or logs in never"):
        find_jobs(["never"], RUN)


@pytest.mark.parametrize(
    ("saved", "lines"),
    [
        (b"building\rerror: no such file\r", LOG),
        ("building\rerror: no such file".encode("utf-16"), LOG),
        (b"10%\r20%\ndone\n", b"10%\r20%\ndone\n"),
        (b"\r10%\r20%\n", b"\r10%\r20%\n"),
    ],
)
def test_carriage_returns_end_lines_in_a_log_that_has_no_newlines(saved, lines):
    write({"old.log": saved})
    assert text(find_jobs(["old.log"], RUN, None)[0]) == lines
