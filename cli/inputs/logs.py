"""Logs on disk or on GitHub as jobs, and their diagnosis in memory."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence

from firstfault.core.events.jobs import JobEvent
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Job, Repo, Run
from firstfault.core.messages import Event
from firstfault.core.processing import Stage
from firstfault.core.settings.root import Settings
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs
from firstfault.server.rule_files import load_rules
from firstfault.streams.topology import diagnose_stage
from firstfault.transport.memory import InlineHost

LOCAL_RUN = Run(Repo("local/local"), "local")

Found = tuple[Job, Iterator[JobEvent]]  # the log is read only as the events are


def find_logs(
    paths: Sequence[str], settings: Settings, encoding: str | None = None, name: str | None = None
) -> list[Found]:
    urls = [path for path in paths if path.lower().startswith(("http://", "https://"))]
    files, now = [path for path in paths if path not in urls], time.time()
    imported = find_jobs(files, LOCAL_RUN, name) if files else []
    found: list[Found] = [
        (one.job, job_events(one, origin="import", at=now, encoding=encoding)) for one in imported
    ]
    for url in urls:
        from firstfault.cli.inputs.run_urls import remote_jobs  # the HTTP client is slow to import

        found += remote_jobs(url, settings.github, os.environ)
    return found


def local_stage(settings: Settings, *, with_sets: bool = False) -> Stage:
    rules = load_rules(settings.diagnosis)
    return diagnose_stage(settings, lambda: rules, with_sets=with_sets)


def processed(stage: Stage, events: Iterable[Event], tables: Iterable[TableUpdate] = ()) -> Iterator[Event]:
    host = InlineHost([stage])
    for update in tables:
        host.tables.apply(update)
    for event in events:
        yield from host.process(event)


def verdicts_of(stage: Stage, jobs: Iterable[Found], tables: Iterable[TableUpdate] = ()) -> list[Verdict]:
    said = processed(stage, (event for _, own in jobs for event in own), tables)
    return list({one.job_key: one for one in said if isinstance(one, Verdict)}.values())
