import gzip
import io
import os
import random
import tarfile
import tracemalloc
import zipfile

import pytest
import zstandard

from firstfault.core.errors import InputError
from firstfault.core.events.jobs import JobReported, StreamEnded
from firstfault.producers.files.logs import files
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs
from tests.support.log_files import JUNK, LOG, RUN, events, layout, text, write, zipped


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.log"))
    return buffer.getvalue()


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
