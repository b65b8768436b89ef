"""POST /api/v1/quarantine/cover: the agent asks whether a failed command may exit with 0."""

import time

from anyio import to_thread
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.events.covers import CommandQuarantined, CoverAsked
from firstfault.core.identity import runner_prefix
from firstfault.core.processing import Host
from firstfault.core.quarantine import COVERS, Cover, cover_key
from firstfault.server.api.event_checks import checked_event
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.api.waiting import wait_for
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.auth.job_tokens import confined
from firstfault.transport.ingest import COVER_PATH, COVER_SECONDS

# The agent must still be listening when it is told yes.
PATIENCE_SECONDS = COVER_SECONDS - 1.0


def cover_routes(host: Host, access: Access, patience: float = PATIENCE_SECONDS) -> Routes:
    @api_route("POST", COVER_PATH, access.guard, raw_body="application/octet-stream")
    async def ask_for_cover(request: CallerRequest) -> Cover:
        """The body is a `CoverAsked` event. It needs `write`, or the token of that very job."""
        event, caller = checked_event(await request.body()), request.user
        if caller.job:
            event = confined(event, caller.job)
        else:
            caller.require(event.job.run.repo, "write")
        if not isinstance(event, CoverAsked) or not event.stream.id.startswith(runner_prefix()):
            raise InputError("the body must be a CoverAsked event about a runner's stream")
        deadline, key = time.monotonic() + patience, cover_key(event.job.run, event.stream.id)
        # It follows the command's own events in their partition, so it is judged after them.
        await to_thread.run_sync(host.publish, [replace(event, trusted=False, origin="live")])
        late = "the pipeline has not judged the command in time"
        cover = await wait_for(lambda: COVERS.get(host.tables, key), late, deadline - time.monotonic())
        if cover.covered:
            # Stored before the job can go on, so that the CI's word of a success never stands alone.
            granted = CommandQuarantined(at=event.at, job=event.job, stream=event.stream, trusted=True)
            await to_thread.run_sync(host.publish, [granted])
        return cover

    return [ask_for_cover]
