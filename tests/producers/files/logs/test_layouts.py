import gzip
import lzma
import os
from pathlib import Path

import pytest

from firstfault.core.errors import InputError
from firstfault.producers.files.logs.find import find_jobs
from tests.support.log_files import JUNK, LOG, RUN, STAMPED, layout, text, write, zipped


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ids(*paths, name=None):
    return [(job.job, stream.id) for job in find_jobs(paths, RUN, name) for stream, _ in job.logs]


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


def test_copies_and_leftovers_beside_a_log_are_no_jobs():
    leftovers = ["a.log~", "#a.log#", "a.log.bak", "a.log.crdownload", "a.log:Zone.Identifier", "Icon\r"]
    write(dict.fromkeys(["a.log", *leftovers], LOG))
    assert [found.job.name for found in find_jobs(["."], RUN)] == ["a"]


def test_a_log_that_cannot_be_unpacked_is_not_passed_over():
    write({"a.log": LOG, "b.log.xz": lzma.compress(LOG), "a.data.xz": lzma.compress(LOG)})
    with pytest.raises(InputError, match=r"b\.log\.xz .* other than gzip"):
        find_jobs(["."], RUN)
