"""Turns an imported job into its events, holding only one block of a log at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from firstfault.core.events.jobs import JobEvent, JobReported
from firstfault.core.identity import Stream, short_hash
from firstfault.core.messages import Origin
from firstfault.core.text.decoding import decode_blocks
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import Chunker
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import read_report
from firstfault.producers.files.logs.content import reading
from firstfault.producers.files.logs.find import ImportedJob


def job_events(
    imported: ImportedJob,
    *,
    origin: Origin,
    at: float,
    on_progress: Callable[[int], None] = lambda _size: None,
    secrets: Sequence[str] = (),
    encoding: str | None = None,
) -> Iterator[JobEvent]:
    """Yield the job's report, then its logs and tests.

    `on_progress` gets the size of each block that was read. `encoding` is that of the logs.
    """
    job, streams = imported.job, tuple(stream.id for stream, _ in imported.logs)
    tests = _tests_stream(imported)
    streams += (tests.id,) if tests else ()
    if imported.listed:
        yield imported.listed.report(job, at=at, origin=origin, streams=streams)
    else:
        yield JobReported(at=at, origin=origin, job=job, streams=streams)
    for stream, file in imported.logs:
        chunker = Chunker(job, stream, Redactor(secrets), origin)
        with reading(file.source):
            returns_end_lines = _has_only_returns(file.blocks())
            for text in decode_blocks(_counted(file.blocks(), on_progress), encoding):
                yield from chunker.feed(
                    (text.replace("\r", "\n") if returns_end_lines else text).encode(), at
                )
        yield from chunker.close(at)
    if tests:
        reports = (read_report(file.blocks(), file.source, secrets) for file in imported.reports)
        yield from report_events(reports, job, tests, at, origin)
        on_progress(sum(file.size for file in imported.reports))


def _has_only_returns(blocks: Iterator[bytes]) -> bool:
    """Say whether carriage returns alone end a log's lines. A progress bar would start with one."""
    first = next(blocks, b"")
    if first.startswith(b"\r") or b"\r" not in first:
        return False
    return not any(b"\n" in block.rstrip(b"\n\0") for block in chain([first], blocks))


def _counted(blocks: Iterator[bytes], on_progress: Callable[[int], None]) -> Iterator[bytes]:
    for block in blocks:
        yield block
        on_progress(len(block))


def _tests_stream(imported: ImportedJob) -> Stream | None:
    """Like a log's, its id comes from the content."""
    if not imported.reports:
        return None
    job, contents = imported.job, sorted((file.size, file.checksum) for file in imported.reports)
    return Stream(short_hash(job.name, job.id, job.instance, *contents), "rank", imported.reports[0].source)
