import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstfault.core.events.effects import Attempted, Comment, Wanted
from firstfault.core.identity import Repo
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.streams.notify.outbox import MAX_FAILURES, Outbox
from tests.support.rig import Rig


class OutboxRig(Rig):
    """An outbox whose dispatcher is the test."""

    def __init__(self):
        self.attempts = []
        super().__init__(Stage("deliver", Topic.EFFECTS, [Outbox()], self.attempts.append))

    def want(self, version, text=None, pr=1, origin="live"):
        effect = Comment(repo=Repo("acme/trainer"), pr=pr, bodies=(text or f"text {version}",))
        self.send(Wanted(at=self.now, origin=origin, effect=effect, version=version))

    def answer(self, outcome="delivered", attempt=None, **fields):
        attempt = attempt or self.attempts[-1]
        names = {"destination": attempt.wanted.partition_key, "version": attempt.wanted.version}
        answer = Attempted(outcome=outcome, number=attempt.number, **{"at": self.now} | names | fields)
        self.send(answer)
        return answer

    def seconds_to_next_attempt(self):
        before, started = len(self.attempts), self.now
        while len(self.attempts) == before:
            assert self.now - started < 10_000
            self.wait(1)
        return self.now - started

    @property
    def versions(self):
        return [attempt.wanted.version for attempt in self.attempts]

    @property
    def remembers(self):
        return bool(self.stages[0][1].due("outbox", float("inf")))


@pytest.fixture
def outbox():
    return OutboxRig()


def test_edits_that_come_during_a_delivery_become_one(outbox):
    for version in (1, 2, 4, 3):
        outbox.want(version)
    assert outbox.versions == [1]
    outbox.answer(memo="id 9")
    assert [(attempt.wanted.version, attempt.memo) for attempt in outbox.attempts] == [(1, ""), (4, "id 9")]
    outbox.answer()
    outbox.wait(3_600)
    assert outbox.versions == [1, 4]


@pytest.mark.parametrize("origin", ["import", "replay"])
def test_only_live_events_notify(outbox, origin):
    outbox.want(5, origin=origin)
    assert not outbox.remembers
    outbox.want(1)
    assert outbox.versions == [1]


def test_an_effect_that_is_already_there_is_not_sent(outbox):
    outbox.want(1, "red")
    outbox.want(2, "red")
    outbox.answer()
    outbox.wait(86_400)
    outbox.want(3, "red")
    assert outbox.versions == [1]


def test_it_is_sent_again_once_a_failed_try_may_have_changed_it(outbox):
    outbox.want(1, "red")
    outbox.answer()
    outbox.want(2, "green")
    outbox.answer("retry")
    outbox.want(3, "red")
    outbox.wait(2)
    assert outbox.versions == [1, 2, 3]


def test_an_attempt_lost_in_a_crash_is_repeated_with_the_newest_text(outbox):
    outbox.want(1)
    assert outbox.seconds_to_next_attempt() == 5
    outbox.want(2)
    outbox.outage(7 * 86_400)
    assert outbox.versions == [1, 1, 2]


def test_retries_back_off_until_one_succeeds(outbox):
    outbox.want(1)
    for longest in (2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        failure = outbox.answer("retry")
        outbox.send(failure)
        assert 0.75 * longest <= outbox.seconds_to_next_attempt() <= longest
    outbox.answer()
    outbox.want(2)
    outbox.answer("retry")
    assert outbox.seconds_to_next_attempt() == 2


def test_a_newer_version_waits_out_retry_after_and_other_destinations_do_not(outbox):
    outbox.want(1)
    outbox.answer("retry", retry_after=900)
    outbox.want(2)
    outbox.want(7, pr=2)
    outbox.answer()
    assert outbox.seconds_to_next_attempt() == 900
    assert outbox.versions == [1, 7, 2]


def test_a_refusal_ends_that_version_only(outbox):
    outbox.want(1, "red")
    outbox.answer("refused")
    outbox.wait(3_600)
    outbox.want(1, "red")
    assert outbox.versions == [1]
    outbox.want(2, "red")
    outbox.want(3)
    outbox.answer("refused")
    assert outbox.versions == [1, 2, 3]


def test_it_gives_up_in_the_end_and_says_why(outbox):
    outbox.want(1)
    for _ in range(MAX_FAILURES + 5):
        outbox.answer("retry", detail="502")
        outbox.wait(300)
    assert len(outbox.attempts) == MAX_FAILURES
    refusals = [answer.detail for answer in outbox.all(Attempted) if answer.outcome == "refused"]
    assert refusals == ["gave up after 300 tries: 502"]
    outbox.want(2)
    assert outbox.versions[-1] == 2


def test_it_gives_up_on_a_dispatcher_that_never_answers(outbox, monkeypatch):
    monkeypatch.setattr("firstfault.streams.notify.outbox.MAX_REMINDERS", 3)
    outbox.want(1)
    for _ in range(10):
        outbox.wait(5)
    assert outbox.versions == [1] * 4
    assert outbox.last(Attempted).outcome == "refused"


def test_a_replay_weeks_later_sends_nothing_and_the_state_ends(outbox):
    for version in (1, 2):
        outbox.want(version)
        outbox.wait(1)
        outbox.answer(memo="id 9")
    for _ in range(29):
        outbox.wait(86_400)
    outbox.send(*outbox.events)
    assert outbox.versions == [1, 2]
    outbox.want(3)
    assert outbox.attempts[-1].memo == "id 9"
    outbox.answer()
    for _ in range(32):
        outbox.wait(86_400)
    assert not outbox.remembers
    outbox.answer()
    assert not outbox.remembers


def test_a_late_write_by_an_old_worker_is_undone_once(outbox):
    outbox.want(1)
    outbox.want(2)
    outbox.wait(5)
    outbox.answer()
    late = outbox.answer(attempt=outbox.attempts[0], at=outbox.now + 60)  # its clock is ahead, too
    assert outbox.versions == [1, 2, 2]
    assert outbox.attempts[2].number != outbox.attempts[1].number
    outbox.answer()
    outbox.send(late)
    outbox.wait(60)
    assert outbox.versions == [1, 2, 2]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["red", "green", "deliver", "fail", "doubt", "crash", "repeat", "wait"])))
def test_whatever_happens_the_newest_effect_ends_up_shown(moves):
    outbox, wanted, shown, in_flight = OutboxRig(), [], [], []

    def play(move):
        if move in ("red", "green"):
            wanted.append(move)
            outbox.want(len(wanted), move)
        elif move == "repeat":
            outbox.send(*outbox.events[-3:])
        elif move == "wait":
            outbox.wait(300)
        elif in_flight:
            attempt = in_flight.pop()
            outbox.now += 0.1
            if move != "fail":
                shown.append(attempt.wanted.effect.bodies[0])
            if move != "crash":
                outbox.answer("delivered" if move == "deliver" else "retry", attempt)
        if not in_flight:
            in_flight.extend(outbox.attempts[:1])
        outbox.attempts.clear()

    for move in ["red", *moves, *["wait", "deliver"] * 3, "wait"]:
        play(move)
    assert shown[-1] == wanted[-1]
    assert not in_flight
