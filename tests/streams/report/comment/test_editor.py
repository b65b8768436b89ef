"""A verdict that changes nothing that is shown is not rendered."""

from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from firstfault.core.events.blame import VERSION_STEP
from firstfault.core.events.effects import Comment
from firstfault.streams.report.comment import editor, shards
from tests.support.blame import BOOM, Repository


@pytest.fixture
def repo():
    return Repository()


def counted(monkeypatch, module, name):
    monkeypatch.setattr(module, name, calls := Mock(wraps=getattr(module, name)))
    return calls


def next_of(verdict, **fields):
    return replace(verdict, version=verdict.version + VERSION_STEP, **fields)


def test_passes_are_rendered_once_the_last_job_has_ended(repo, monkeypatch):
    run = repo.run(7)
    *others, last = [repo.job(run, name=f"leg {n}", result="running", settled=False) for n in range(20)]
    failed = repo.job(run, BOOM)
    renders = counted(monkeypatch, editor, "comment_bodies")
    repo.send(next_of(failed), *(next_of(job, result="success", settled=True) for job in others))
    assert renders.call_count == 0
    repo.send(next_of(last, result="success", settled=True))
    assert renders.call_count == 1
    assert "1 failed, 20 passed" in repo.comments(7)[-1]


def test_what_an_import_changed_is_shown_with_the_next_live_verdict(repo):
    run = repo.run(7)
    running = repo.job(run, name="slow", result="running", settled=False)
    failed = repo.job(run, BOOM)
    repo.send(next_of(failed, result="success", findings=(), origin="import"))
    assert repo.comments(7)[-1].startswith("### ❌")
    repo.send(next_of(running))
    assert repo.comments(7)[-1].startswith("### ⏳")


def test_a_job_that_counts_as_it_did_is_not_summed_up_again(repo, monkeypatch):
    run = repo.run(7)
    passed, failed = repo.job(run, name="lint", settled=False), repo.job(run, BOOM)
    sums = counted(monkeypatch, shards, "summarise")
    repo.send(next_of(passed, settled=True))
    assert sums.call_count == 0
    repo.send(next_of(failed, findings=(replace(BOOM, line=1234),)))
    assert "1234" in repo.comments(7)[-1]
    assert "1 failed, 1 passed" in repo.comments(7)[-1]


def test_only_a_long_text_has_shorter_ones(repo):
    repo.job(repo.run(7), BOOM)
    assert len(repo.effects(Comment)[-1].bodies) == 1
    repo.job(repo.run(7), replace(BOOM, excerpt=("a long line " * 25,) * 80))
    full, shorter = repo.effects(Comment)[-1].bodies
    assert len(shorter) < len(full)
