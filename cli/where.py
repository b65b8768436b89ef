"""The flags that say where events go and which run and job they are about.

A flag wins over its FIRSTFAULT_* variable, which wins over the CI's own environment. An empty value counts
as none, since that is what a workflow's `${{ }}` gives for a missing one.
"""

import re
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from firstfault.core.errors import InputError
from firstfault.core.identity import DEFAULT_HOST, Job, Repo, Run
from firstfault.producers.agent.ci import Environment, Surroundings, detect, instance_of

if TYPE_CHECKING:
    from firstfault.core.processing import Publisher


class Destination(NamedTuple):
    kind: str  # the flag that named it: server or kafka
    address: str


def add_destination(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("destination", "The server's token is read from FIRSTFAULT_TOKEN.")
    group.add_argument("--server", metavar="URL", help="the ingest API")
    group.add_argument("--kafka", metavar="SERVERS", help="Kafka's bootstrap servers, in place of --server")


def add_where(parser: ArgumentParser) -> None:
    add_destination(parser)
    group = parser.add_argument_group(
        "run", "Found by itself inside CI. A variable such as FIRSTFAULT_REPO stands in for each flag."
    )
    group.add_argument("--repo", metavar="O/R", help="the repository, as owner/name")
    group.add_argument("--host", help=f"the repository's host (default: {DEFAULT_HOST})")
    group.add_argument("--run", metavar="ID", help="the run's id")
    group.add_argument("--attempt", metavar="N", help="the run's attempt (default: 1)")
    group.add_argument("--workflow", metavar="NAME", help="the workflow's name")
    group.add_argument("--sha", help="the head commit")
    group.add_argument("--branch", help="the branch under test")
    group.add_argument("--base-branch", metavar="BRANCH", help="the branch that the pull request targets")
    group.add_argument("--pr", metavar="N", help="the pull request's number")


def add_job(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("job")
    group.add_argument("--job", metavar="NAME", help="the job's name")
    group.add_argument("--job-id", metavar="ID", help="the CI's own id for the job")
    group.add_argument("--hardware", metavar="NAME", help="what the job runs on; baselines are kept for each")


def given(args: Namespace, environ: Environment, name: str) -> str:
    """Return a flag's value, else its variable's, else nothing."""
    return _text(getattr(args, name) or "") or _text(environ.get(f"FIRSTFAULT_{name.upper()}", ""))


def run_from(args: Namespace, environ: Environment) -> Run:
    return _run(args, environ, _surroundings(args, environ))


def job_from(args: Namespace, environ: Environment) -> Job:
    ci = _surroundings(args, environ)
    run = _run(args, environ, ci)
    job_id = given(args, environ, "job_id") or ci.job_id
    on_github = job_id.isdecimal() and "/actions/runs/" in run.url
    return Job(
        run=run,
        name=_required(given(args, environ, "job") or _text(ci.job), "job", "the job's name"),
        id=job_id,
        instance=instance_of(ci, run.attempt_key),
        runner=_text(ci.runner),
        hardware=given(args, environ, "hardware"),
        url=f"{run.url}/job/{job_id}" if on_github else ci.job_url,
    )


def destination_from(args: Namespace, environ: Environment) -> Destination:
    # A flag of either kind overrules both variables.
    variables = {} if args.server or args.kafka else environ
    server, kafka = given(args, variables, "server"), given(args, variables, "kafka")
    if server and kafka:
        raise InputError("give --server (FIRSTFAULT_SERVER) or --kafka (FIRSTFAULT_KAFKA), not both")
    if kafka:
        return Destination("kafka", kafka)
    _check_url(_required(server, "server", "the pipeline's address"))
    return Destination("server", server.rstrip("/"))


def open_publisher(args: Namespace, environ: Environment) -> "Publisher":
    # Each client takes longer to import than the agent may take to start its command.
    kind, address = destination_from(args, environ)
    if kind == "kafka":
        from firstfault.core.settings.kafka import KafkaSettings
        from firstfault.transport.kafka.publisher import KafkaPublisher

        return KafkaPublisher(KafkaSettings(servers=address))
    from firstfault.transport.ingest import IngestClient

    return IngestClient(address, environ.get("FIRSTFAULT_TOKEN", "").strip() or None)


def _surroundings(args: Namespace, environ: Environment) -> Surroundings:
    ci = detect(environ)
    if ci.run and given(args, environ, "run") not in ("", ci.run):
        # Another run is meant, so this one's commit and pull request say nothing about it.
        return Surroundings(host=ci.host, repo=ci.repo)
    return ci


def _run(args: Namespace, environ: Environment, ci: Surroundings) -> Run:
    def value(name: str) -> str:
        return given(args, environ, name) or _text(getattr(ci, name))

    repo = _required(value("repo"), "repo", "the repository")
    if not re.fullmatch(r"[^/\s:]+(/[^/\s:]+)+", repo):
        raise InputError(f"--repo must look like owner/name, not {repo!r}")
    pr = value("pr")
    return Run(
        repo=Repo(repo, value("host") or DEFAULT_HOST),
        id=_required(value("run"), "run", "the run's id"),
        attempt=_count(value("attempt") or "1", "attempt"),
        workflow=value("workflow"),
        sha=value("sha"),
        branch=value("branch"),
        base_branch=value("base_branch"),
        pr=None if pr in ("", "false") else _count(pr, "pr"),  # Buildkite and Travis say "false"
        trigger=ci.trigger,
        url=ci.run_url,
    )


def _text(value: str) -> str:
    """Arguments and variables may hold bytes that are not UTF-8, which no event can carry."""
    return value.encode(errors="replace").decode().strip()


def _required(value: str, flag: str, what: str) -> str:
    if not value:
        raise InputError(f"{what} is not known; give --{flag} or set FIRSTFAULT_{flag.upper()}")
    return value


def _count(value: str, flag: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", value):
        raise InputError(f"--{flag} must be a whole number from 1, not {value!r}")
    return int(value)


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url:
        raise InputError("--server must not hold a user or password; set FIRSTFAULT_TOKEN")
    if not valid:
        raise InputError(f"--server must be an http:// or https:// address, not {url!r}")
