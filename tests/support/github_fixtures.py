"""The local GitHub. Point `api_url` at `github.url`; repositories keep the host github.com."""

from contextlib import closing

import pytest

from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.section import Duration
from firstfault.sinks.github.senders import senders_through
from firstfault.transport.github.connect import connect
from tests.support.commands import eventually
from tests.support.github_actions import Actions
from tests.support.github_artifacts import Artifacts
from tests.support.github_checks import CheckRuns
from tests.support.github_contents import Contents
from tests.support.github_dispatches import Dispatches
from tests.support.github_pulls import Pulls, Reactions
from tests.support.github_queue import MergeQueue
from tests.support.github_routes import Comments, ReviewRequests, Statuses, add_identity
from tests.support.github_server import GitHubServer
from tests.support.github_teams import Teams


class GitHub(GitHubServer):
    login = "ci-account"

    def __init__(self):
        super().__init__()
        self.token = self.add_account(self.login)
        self.environ = {"FIRSTFAULT_GITHUB_TOKEN": self.token}
        add_identity(self)
        self.comment_store = Comments(self)
        self.status_store = Statuses(self)
        self.review_requests = ReviewRequests(self)
        self.actions, self.pulls, self.reactions = Actions(self), Pulls(self), Reactions(self)
        self.queue, self.artifacts = MergeQueue(self), Artifacts(self)
        self.check_runs, self.contents = CheckRuns(self), Contents(self)
        self.teams = Teams(self)
        self.dispatches = Dispatches(self)
        self.comments = self.comment_store.on
        self.statuses = self.status_store.on
        self.requested_reviewers = self.review_requests.on

    def close(self):
        self.actions.storage.close()
        super().close()

    def await_comment(self, repo, pr, text):
        """Return the pull request's one comment, once it has the text."""
        eventually(
            lambda: any(text in c["body"] for c in self.comments(repo, pr)), f"a comment with {text!r}"
        )
        (comment,) = self.comments(repo, pr)
        return comment

    def await_status(self, repo, sha, state, description):
        def newest():
            return [(status["state"], status["description"]) for status in self.statuses(repo, sha)[:1]]

        eventually(lambda: newest() == [(state, description)], f"the status {description!r}")

    def settings(self, **changes):
        """For this server, with writes unpaced."""
        return GitHubSettings(**{"api_url": self.url, "write_interval": Duration(0)} | changes)


def github_senders(settings, environ):
    return senders_through(connect(settings, environ), settings)


@pytest.fixture
def github():
    with closing(GitHub()) as server:
        yield server


@pytest.fixture
def source(github):
    from tests.support.github_sources import Source  # it imports the whole pipeline

    with Source(github).listening() as listening:
        yield listening
