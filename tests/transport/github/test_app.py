import pytest

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.effects import Comment
from firstfault.core.identity import Repo
from firstfault.transport.github.app import Installations
from firstfault.transport.github.client import GitHubClient
from firstfault.transport.github.connect import connect
from tests.support.github_app import APP_ID, LOGIN, App
from tests.support.github_fixtures import github_senders
from tests.support.rig import Rig

REPO = Repo("example/models")


@pytest.fixture
def app(github):
    return App(github, "example")


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def read(github, app, rig):
    github.clock = lambda: rig.now
    settings = github.settings(app_id=APP_ID)
    client = GitHubClient(settings, Installations(settings, app.key, github.clock), github.clock)
    return lambda repo=REPO: list(client.items(repo, "pulls", dict))


def test_a_token_is_kept_and_renewed_before_it_expires(read, app, rig):
    for seconds, tokens in ((0, 1), (3_000, 1), (500, 2)):
        rig.wait(seconds)
        assert (read(), len(app.tokens)) == ([], tokens)


def test_a_revoked_token_is_replaced(read, app, github):
    read()
    del github.accounts[app.tokens[0]]
    with pytest.raises(Unavailable):
        read()
    assert read() == []


def test_a_repository_without_the_app_is_named(read):
    with pytest.raises(Refused, match="not installed on other/models"):
        read(Repo("other/models"))


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n"])
def test_it_comments_on_enterprise_server_as_the_app(github, app, line_break):
    settings = github.settings(app_id=APP_ID, api_url=f"{github.url}/api/v3", host="github.example")
    send = github_senders(settings, {"FIRSTFAULT_GITHUB_APP_KEY": app.key.replace("\n", line_break)})[Comment]
    for text in ("red", "green"):
        send(Comment(repo=Repo(REPO.name, "github.example"), pr=7, bodies=(text,)), "")
    assert [(row["user"]["login"], row["body"][-5:]) for row in github.comments(REPO.name, 7)] == [
        (LOGIN, "green")
    ]


def test_a_key_that_is_none_is_refused_without_being_quoted(github):
    with pytest.raises(InputError, match="FIRSTFAULT_GITHUB_APP_KEY must hold") as caught:
        connect(github.settings(app_id=APP_ID), {"FIRSTFAULT_GITHUB_APP_KEY": "/keys/app.pem"})
    assert "/keys" not in str(caught.value)
