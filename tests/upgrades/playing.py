"""Plays the story through the embedded pipeline, with stand-ins for all that it sends to."""

from contextlib import closing
from itertools import pairwise

from msgspec.structs import replace

from examples.synthetic.clocked import ClockedPipeline
from firstfault.core.bisection import Commit
from firstfault.core.errors import Unavailable
from firstfault.core.events.bisection import BisectionReply, Dispatch, ReadRange
from firstfault.core.events.effects import Comment, CommitStatus, Rerun, ReviewRequest, Withheld
from firstfault.core.events.explanations import AskModel, ModelAnswered
from firstfault.core.events.pages import Page
from tests.upgrades.story import DAY, END, MINUTE, MODEL, REPO, SEARCHED, agenda, sha


def play(settings, data):
    """Write all but `unread` and `spooled` into the event log in `data`."""

    def page(effect, memo):
        if pipeline.now > END - 10 * MINUTE:
            raise Unavailable("the pager is down", retry_after=15 * MINUTE)
        return memo

    def withhold(effect, memo):
        raise Withheld("github.review_requests is off")

    def answer(question, memo):
        same = {
            name: getattr(question, name) for name in ("repo", "pr", "head", "language", "about", "number")
        }
        pipeline.publish(
            [ModelAnswered(at=pipeline.now, **same, model=MODEL.name, text="See data/chat.py:52.")]
        )
        return memo

    def read_range(task, memo):
        commits = tuple(Commit(sha(own), (sha(parent),)) for parent, own in pairwise(SEARCHED))
        pipeline.publish(
            [BisectionReply(at=pipeline.now, repo=REPO, id=task.id, good=task.good, commits=commits)]
        )
        return memo

    settings = replace(settings, model=MODEL)
    senders = dict.fromkeys((CommitStatus, Dispatch, Rerun), lambda effect, memo: memo)
    senders |= {Comment: lambda effect, memo: str(effect.pr), Page: page, ReviewRequest: withhold}
    senders |= {AskModel: answer, ReadRange: read_range}
    heard = []
    with closing(ClockedPipeline(settings, data, END - 3 * DAY, senders)) as pipeline:
        pipeline.listeners.append(heard.append)
        for at, happen in sorted(agenda(heard), key=lambda entry: entry[0]):
            pipeline.begin(_publishing(pipeline, happen), at)
        pipeline.run_until(END)


def _publishing(pipeline, happen):
    pipeline.publish(happen(pipeline.now))
    yield from ()
