import secrets
import time
from types import SimpleNamespace

import pytest

from tests.support.gates import policy
from tests.support.github_app import APP_ID, App
from tests.support.github_server import REPO as ANY_REPO
from tests.support.github_server import Reply, problem

REPO = "example/trainer"
EVENTS = ["workflow_job", "workflow_run", "pull_request", "pull_request_review", "issue_comment"]
WEBHOOK = 'webhook_secret_env = "WEBHOOK"\n'
RERUNS = "[blame.rerun]\nenabled = true\n"


@pytest.fixture
def site(github, doctor):
    """The local GitHub, with the parts of its API that only the doctor reads."""
    site = SimpleNamespace(headers={"X-OAuth-Scopes": "read:org, repo"}, hooks=[])
    site.repository = {"default_branch": "main", "private": True, "permissions": {"push": True}}

    def repository(request, repo):
        return Reply(200, site.repository, dict(site.headers)) if repo == REPO else problem(404, "Not Found")

    def hooks(request, repo):
        return problem(404, "Not Found") if site.hooks is None else github.page(request, site.hooks)

    def check(more="", *flags, **variables):
        toml = f'[github]\napi_url = "{github.url}"\nrepos = ["{REPO}"]\n{more}'
        report = doctor(toml, *flags, **github.environ | {"WEBHOOK": secrets.token_hex(32)} | variables)
        assert all(request.path.endswith("/access_tokens") for request in github.writes())
        return report

    github.pulls.get_repository = repository
    github.route("GET", ANY_REPO + "/hooks", hooks)
    site.check = check
    return site


def test_a_token_that_is_wrong_or_cannot_see_or_read(site, github):
    site.check().says()
    site.check(FIRSTFAULT_GITHUB_TOKEN="mistaken").says(fix=["Put a new token in FIRSTFAULT_GITHUB_TOKEN"])
    site.check("", "--repo=example/other").says(fix=["404 to GET /repos/example/other: Not Found Check the"])
    github.fail(403, path="/actions/runs", message=f"Resource not accessible by {github.token}")
    (report := site.check()).says(fix=["Actions: read"])
    assert github.token not in report.text


def test_a_tokens_scopes_and_its_accounts_role(site):
    site.headers["X-OAuth-Scopes"] = "public_repo, repo:status"
    site.check().says(fix=["the scope `repo`"])
    site.check("shadow = true").says(warn=["the scope `repo`"])
    site.check("comments = false\nreview_requests = false").says()
    site.repository |= {"private": False, "permissions": {"push": False}}
    site.check().says()
    site.check(RERUNS).says(fix=["cannot have Actions: write"])
    site.headers.clear()
    assert "it needs Actions: read, Pull requests: write" in site.check().text


def test_quota_expiry_and_default_branch(site, github):
    github.hourly_quota = 100
    site.headers["GitHub-Authentication-Token-Expiration"] = time.strftime("%Y-%m-%d 23:00:00 UTC")
    site.repository["default_branch"] = "develop"
    report = site.check()
    report.says(warn=["99 requests are left", "token expires on"])
    assert "take develop for its default" in report.text
    assert "take next for its default" in site.check(f'[precision.default_branches]\n"{REPO}" = "next"').text
    github.use_up_quota(resets_in=1_800)
    site.check().says(fix=["it lifts in"])


def test_an_apps_installation(site, github):
    granted = {"id": 1, "permissions": {"actions": "read", "pull_requests": "write"}, "events": EVENTS}
    github.route("GET", f"/repos/{REPO}/installation", lambda _: Reply(200, granted))
    key, toml = App(github).key, f"app_id = {APP_ID}\n{WEBHOOK}"
    report = site.check(toml, FIRSTFAULT_GITHUB_APP_KEY=key)
    report.says()
    assert "lacks Checks: write" in report.text
    site.check(toml, "--repo=a/b", FIRSTFAULT_GITHUB_APP_KEY=key).says(fix=["not installed on a/b"])
    site.check("app_id = 1", FIRSTFAULT_GITHUB_APP_KEY=key).says(fix=["this machine's clock"])
    granted["events"] = EVENTS[1:]
    site.check(toml + RERUNS, FIRSTFAULT_GITHUB_APP_KEY=key).says(
        fix=["the App lacks Actions: write Add", "the App does not send workflow_job Tick"]
    )


def hook(url="https://user:password@ci.example/webhooks/github", secret="********", **fields):
    last = {"code": 202, "status": "active"}
    return {
        "active": True,
        "events": EVENTS,
        "config": {"url": url, "secret": secret},
        "last_response": last,
    } | fields


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        (None, {}),
        ([hook(active=False), hook(events=["*"], last_response={"code": None, "status": "unused"})], {}),
        ([hook("https://chat.example/hook")], {"warn": ["no webhook that ends in /webhooks/github"]}),
        ([hook(events=EVENTS[:4], active=False)], {"fix": ["does not send issue_comment", "turned off"]}),
        ([hook(secret="")], {"fix": ["has no secret"]}),
        ([hook(last_response={"code": 401, "status": "misconfigured"})], {"fix": ["refused with 401"]}),
        ([hook(last_response={"code": 504, "status": "timeout"})], {"warn": ["failed: 504 timeout"]}),
    ],
)
def test_webhooks(site, hooks, expected):
    site.hooks = hooks
    site.check(WEBHOOK).says(**expected)


def test_workflows_that_give_blame_no_evidence(site, github):
    start = github.actions.start_run
    github.clock = lambda: time.time() - 6.5 * 86_400
    start(REPO, workflow="Weekly")
    github.clock = time.time
    start(REPO, workflow="Both")
    start(REPO, workflow="Never", event="issue_comment")
    forked = github.pulls.open(REPO, 7, sha="a" * 40, fork="outsider/trainer", branch="main")
    for name in ("Both", "Weekly", "Never"):
        start(REPO, forked, workflow=name, run_name="A title")
    start(REPO, forked, workflow="Labels", event="pull_request_target")
    site.check().says(
        warn=["Never runs on pull requests but not on main", "Weekly last ran on main 6 days before"]
    )


def test_a_rulesets_workflow_and_a_hidden_pull_request_hide_no_other_result(site, github):
    pull = github.pulls.open(REPO, 7, sha="a" * 40)
    github.actions.start_run(REPO, pull, workflow="Never")["pull_requests"].append(None)
    github.actions.required.add("Policy")
    github.actions.start_run(REPO, pull, workflow="Policy")
    site.check().says(warn=["Never runs on pull requests but not on main"])


def test_what_the_token_may_not_read_is_named_with_what_is_lost(site, github):
    github.actions.run_job(github.actions.start_run(REPO), "train")
    comment = github.comment_store.add(REPO, 7, "A remark", "author-a")
    github.reactions.add(comment["id"], "author-a", "+1")
    site.check().says()
    github.withheld |= {"checks", "issues"}
    site.check().says(warn=["reaches its time limit counts as cancelled", "votes are not counted"])


def test_what_a_gate_needs_for_a_merge_queue(site, github):
    def notes(toml):
        return " ".join(
            line for line in site.check(WEBHOOK + toml).text.splitlines() if "merge queue" in line
        )

    gate = policy().replace("example/models", REPO)
    site.hooks = [hook(events=[*EVENTS, "merge_group"])]
    assert notes(gate) == ""
    site.hooks, github.withheld = [hook()], {"contents"}
    assert notes("") == ""
    assert "Merge groups are not sent" in (found := notes(gate)) and "Contents: read" in found
