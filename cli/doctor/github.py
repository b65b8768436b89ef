"""One repository on GitHub: the credentials, their permissions and quota, and the webhook."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, date, datetime
from urllib.parse import urlsplit

import httpx
from msgspec import Raw
from msgspec.structs import replace

from firstfault.cli.doctor.github_api import Hook, Inspector, Installation, RepositoryInfo
from firstfault.cli.doctor.github_reads import check_optional_reads, check_teams
from firstfault.cli.doctor.results import TIMEOUT, CheckResult, fix, note, ok, warn
from firstfault.cli.doctor.workflows import check_github_workflows
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.settings.gate import gates_by_repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.root import Settings
from firstfault.core.settings.section import Duration
from firstfault.server.api.webhooks import EVENTS, PATH, QUEUE_EVENT
from firstfault.transport.github.limits import RateLimited

LOW_QUOTA = 200
EXPIRY_DAYS = 14
_PERMISSIONS = {"actions": "Actions", "pull_requests": "Pull requests", "statuses": "Commit statuses"}


def check_credentials(github: GitHubSettings, environ: Mapping[str, str]) -> Iterator[CheckResult]:
    """All that can be said without a repository."""
    Inspector(github, environ).close()
    yield warn(
        "the credentials are set, but there is no repository to try them on", "Give --repo OWNER/NAME."
    )


def check_repository(
    settings: Settings, github: GitHubSettings, name: str, environ: Mapping[str, str], now: float
) -> Iterator[CheckResult]:
    repo = github.repo(name)
    gate = gates_by_repo(settings.gates).get(repo.key)
    gated = gate is not None
    quick = replace(github, timeout=Duration(min(github.timeout, TIMEOUT)))
    with closing(Inspector(quick, environ)) as client:
        try:
            found, headers = client.repository(repo)
            installation = client.installation(repo)
            yield ok(f"{'the App' if installation else 'the token'} can see it")
            yield from _check_headers(headers, now)
            yield from _check_permissions(settings, github, found, installation, headers)
            if not github.follows(name):
                yield warn("it is not in github.repos, so it is ignored", "Add it there.")
            base = settings.precision.default_branches_by_key.get(repo.key) or found.default_branch
            yield ok(f"baselines, blame and incidents take {base} for its default branch")
            if github.webhook_secret_env:
                yield from _check_webhook(client, repo, installation, gated)
            client.get(repo, "pulls?per_page=1", list[Raw])
            yield from check_github_workflows(client, repo, base)
            yield from check_optional_reads(client, repo, gated)
            yield from check_teams(client, repo, gate.teams if gate else ())
        except RateLimited as error:
            minutes = (error.retry_after or 0) / 60
            yield fix(f"{error}; it lifts in {minutes:.0f} minutes", "Share the token with nothing else.")
        except (Refused, Unavailable) as error:
            yield fix(str(error), _advice(error, github))


def _advice(error: Refused | Unavailable, github: GitHubSettings) -> str:
    if isinstance(error, Refused):
        return "Check the name, and grant this repository with Actions: read and Pull requests: write."
    if "answered 401" not in str(error):
        return "Check github.api_url, and HTTPS_PROXY if this network needs one."
    if github.app_id is None:
        return f"Put a new token in {github.token_env}."
    return f"Check github.app_id, {github.app_key_env} and this machine's clock."


def _check_headers(headers: httpx.Headers, now: float) -> Iterator[CheckResult]:
    # GitHub Enterprise Server has no quota by default.
    if (left := headers.get("x-ratelimit-remaining", "")).isdecimal():
        text = f"{left} requests are left this hour"
        yield (
            ok(text) if int(left) >= LOW_QUOTA else warn(text, "Poll less often, or use a webhook or an App.")
        )
    with suppress(ValueError):
        last_day = date.fromisoformat(headers.get("github-authentication-token-expiration", "")[:10])
        if (last_day - datetime.fromtimestamp(now, UTC).date()).days <= EXPIRY_DAYS:
            yield warn(f"the token expires on {last_day}", "Replace it before then, and restart.")


def _needs(settings: Settings, github: GitHubSettings) -> dict[str, str]:
    needs = {
        "actions": "write" if github.reruns and settings.blame.rerun.enabled else "read",
        "pull_requests": "write" if github.comments or github.review_requests else "read",
    }
    return needs | ({"statuses": "write"} if github.statuses and settings.gates else {})


def _named(needs: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{_PERMISSIONS[key]}: {level}" for key, level in needs)


def _check_permissions(
    settings: Settings,
    github: GitHubSettings,
    found: RepositoryInfo,
    installation: Installation | None,
    headers: httpx.Headers,
) -> Iterator[CheckResult]:
    needs = _needs(settings, github)
    writes = [(key, level) for key, level in needs.items() if level == "write"]
    # Shadow mode writes nothing yet. What cannot be read fails in the calls that follow.
    problem = warn if github.shadow else fix
    if installation:
        granted = installation.permissions
        lacking = [(key, level) for key, level in needs.items() if granted.get(key) not in (level, "write")]
        advice = "Add it in the App's settings, and accept the change on the installation."
        yield problem(f"the App lacks {_named(lacking)}", advice) if lacking else ok("it has the permissions")
        if github.check_runs and granted.get("checks") != "write":
            yield note("the App lacks Checks: write, so the lines at fault get no annotations")
        return
    if not writes:
        return
    pushes = [(key, level) for key, level in writes if key != "pull_requests"]
    if pushes and found.permissions and not found.permissions.push:
        yield problem(f"the token's account cannot have {_named(pushes)}", "Give the account the Write role.")
    elif (scopes := headers.get("x-oauth-scopes")) is None:
        yield note(f"GitHub shows no fine-grained token's permissions; it needs {_named(needs.items())}")
    elif {"repo", "repo" if found.private else "public_repo"} & set(scopes.replace(",", " ").split()):
        yield ok("it has the scopes")
    else:
        yield problem("the token's scopes allow no writing here", "Give it the scope `repo`.")


def _check_webhook(
    client: Inspector, repo: Repo, installation: Installation | None, gated: bool
) -> Iterator[CheckResult]:
    if installation and installation.events:
        yield from _check_queue_event(installation.events) if gated else ()
        yield from _check_events(installation.events, "the App") or [ok("the App subscribes to the events")]
        return
    try:
        hooks = list(client.items(repo, "hooks", Hook))
    except Refused:
        yield note("its webhooks are hidden from these credentials; look at Recent Deliveries on GitHub")
        return
    # Their addresses may hold a password, so none is quoted.
    ours = [hook for hook in hooks if hook.config and urlsplit(hook.config.url).path.endswith(PATH)]
    if not ours:
        yield warn(f"it has no webhook that ends in {PATH}", "Add one, unless its organisation has it.")
        return
    yield from _check_queue_event([event for hook in ours for event in hook.events]) if gated else ()
    # Others may be for a trial, or out of use.
    yield from min(map(_hook_problems, ours), key=len) or [ok("its webhook has the events, and no failure")]


def _check_events(events: list[str], owner: str) -> list[CheckResult]:
    lacking = [] if "*" in events else [event for event in EVENTS if event not in events]
    return [fix(f"{owner} does not send {', '.join(lacking)}", "Tick them on GitHub.")] if lacking else []


def _check_queue_event(events: list[str]) -> Iterator[CheckResult]:
    if not {"*", QUEUE_EVENT} & set(events):
        yield note("Merge groups are not sent; with a merge queue, tick them, or its gate waits for a poll")


def _hook_problems(hook: Hook) -> list[CheckResult]:
    problems = _check_events(hook.events, "the webhook")
    same_secret = "Give it the secret that github.webhook_secret_env names."
    last = hook.last_response
    if not hook.active:
        problems.append(fix("the webhook is turned off", "Tick Active in its settings."))
    if not (hook.config and hook.config.secret):
        problems.append(fix("the webhook has no secret", same_secret))
    elif last and last.code in (401, 403):
        problems.append(fix(f"its last delivery was refused with {last.code}", same_secret))
    elif last and last.status not in (None, "active", "unused"):
        text = f"its last delivery failed: {last.code or ''} {last.status}"
        problems.append(warn(text, "Check that GitHub can reach the server, then redeliver it."))
    return problems
