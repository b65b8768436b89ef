"""Logs on disk, and the jobs that are found in them."""

import io
import random
import zipfile
from pathlib import Path

from firstfault.core.events.jobs import LogChunk
from firstfault.core.identity import Repo, Run
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs

RUN = Run(Repo("o/r"), "7")
LOG = b"building\nerror: no such file\n"
STAMPED = b"\xef\xbb\xbf2026-05-29T10:15:42.1234567Z building\n"
JUNK = random.Random(0).randbytes(5_000)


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


def events(imported, **options):
    return list(job_events(imported, origin="import", at=5.0, **options))


def text(imported):
    return b"".join(event.data for event in events(imported) if isinstance(event, LogChunk))


def layout(*paths, name=None):
    return [(job.job.name, [stream.source for stream, _ in job.logs]) for job in find_jobs(paths, RUN, name)]
