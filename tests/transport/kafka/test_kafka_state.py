import pytest

from firstfault.transport.kafka.publisher import KafkaPublisher, Outgoing
from firstfault.transport.kafka.reader import TopicReader
from firstfault.transport.kafka.state import MARKER_SECONDS, load_states
from firstfault.transport.kafka.topics import state_topic
from firstfault.transport.workspace import StateRow, Write
from tests.support.host_probes import counting
from tests.support.kafka_admin import create_topics

pytestmark = pytest.mark.kafka
TOPIC = state_topic(counting())


class Changelog:
    def __init__(self, settings):
        create_topics(settings, [counting()])
        self.settings = settings
        self.publisher = KafkaPublisher(settings)

    def take(self):
        return load_states(self.settings, TOPIC, [2])[2]

    def write(self, owner, offset, value):
        wave = [Write("p", "a/b@c", value and StateRow(offset, None, value))]
        self.publisher.send(owner.messages(wave, offset))
        owner.confirm(wave, offset, now=0)

    def copies(self):
        reader = TopicReader(self.settings, TOPIC)
        newest = {message.key: message.value for message in reader.catch_up()}
        reader.close()
        return sum(value is not None for value in newest.values())


@pytest.fixture
def changelog(kafka_settings):
    changelog = Changelog(kafka_settings)
    yield changelog
    changelog.publisher.close()


def test_a_former_owner_that_wakes_cannot_undo_later_work(changelog):
    frozen = changelog.take()
    changelog.write(frozen, 1, b"first")
    changelog.write(changelog.take(), 9, b"newest")
    changelog.write(frozen, 5, b"stale")

    third = changelog.take()
    assert changelog.copies() == 2
    changelog.publisher.send(third.sweep(committed=10, now=0))
    assert changelog.copies() == 1
    assert changelog.take().rows.get("p", "a/b@c") == StateRow(9, None, b"newest")


def test_a_marker_stays_until_it_is_old_and_no_replay_can_reach_it(changelog):
    changelog.write(changelog.take(), 1, b"alive")
    owner = changelog.take()
    changelog.write(owner, 5, None)
    for committed, now in (6, MARKER_SECONDS - 1), (5, MARKER_SECONDS + 1):
        changelog.publisher.send(owner.sweep(committed, now))
        assert changelog.take().rows.get("p", "a/b@c") == StateRow(5, None, b"")
    changelog.publisher.send(owner.sweep(6, MARKER_SECONDS + 1))
    assert (changelog.copies(), owner.rows.get("p", "a/b@c")) == (0, None)


def test_rows_of_the_first_release_belong_to_the_input_that_they_are_first_loaded_with(changelog):
    key, row = (
        b'["p","a/b@c","0123456789ab"]',
        b"\x84\xa6offset\x09\xa8deadline\xc0\xa5state\xc4\x03old\xa6format\x01",
    )
    changelog.publisher.send([Outgoing(TOPIC, key, row, 2)])

    def offset_under(topic_id, end):
        state = changelog.take()
        changelog.publisher.send(state.follow(topic_id, end))
        assert state.rows.get("p", "a/b@c") == changelog.take().rows.get("p", "a/b@c")
        return state.rows.get("p", "a/b@c").offset

    assert [offset_under("first", 10), offset_under("first", 50), offset_under("second", 50)] == [9, 9, -1]


@pytest.mark.parametrize(("topic_id", "end"), [("second", 100), ("first", 20)])
def test_a_low_offset_of_a_new_epoch_beats_a_high_one_of_the_old(changelog, topic_id, end):
    frozen = changelog.take()
    changelog.publisher.send(frozen.follow("first", 0))
    changelog.write(frozen, 90, b"old")
    owner = changelog.take()
    changelog.publisher.send(owner.follow(topic_id, end))
    changelog.write(owner, 2, b"new")
    changelog.write(frozen, 95, b"stale")
    assert changelog.take().rows.get("p", "a/b@c") == StateRow(2, None, b"new")
