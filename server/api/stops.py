"""GET /api/v1/stop: the agent asks whether its command's loss has diverged."""

from firstfault.core.identity import DEFAULT_HOST, Repo, runner_prefix
from firstfault.core.processing import Host
from firstfault.core.stops import DIVERGENCES, Divergences, StopAnswer, divergences_key
from firstfault.server.api.parameters import OptionalNumber, RepoHost, RepoName, Text
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.errors import HttpError
from firstfault.transport.ingest import STOP_PATH


def stop_routes(host: Host, access: Access) -> Routes:
    @api_route("GET", STOP_PATH, access.guard)
    def ask_to_stop(
        request: CallerRequest,
        repo_name: RepoName,
        run: Text,
        stream: Text,
        repo_host: RepoHost = DEFAULT_HOST,
        pr: OptionalNumber = None,
    ) -> StopAnswer:
        """It needs `write`, or the token of the stream's own job."""
        repo, job = Repo(repo_name, repo_host), request.user.job
        if job is None:
            request.user.require(repo, "write")
        elif stream.startswith(runner_prefix(job)):
            repo, run, pr = job.run.repo, job.run.id, job.run.pr
        else:
            raise HttpError(403, f"this token is only for job {job.id} of run {job.run.id}")
        listed = DIVERGENCES.get(host.tables, divergences_key(repo, run, pr)) or Divergences()
        # The agent names a command's files after its console.
        own = (why for name, why in listed.streams.items() if stream in (name, name.rpartition("-")[0]))
        return StopAnswer(stream, next(own, ""))

    return [ask_to_stop]
