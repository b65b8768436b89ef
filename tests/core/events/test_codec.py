import msgspec
import pytest

from firstfault.core.errors import InputError
from firstfault.core.events import codec
from firstfault.core.events.jobs import JobFinished
from tests.support.runners import make_job

EVENT = JobFinished(at=1.5, job=make_job("训练"), result="failure")


def test_an_event_survives_the_wire():
    assert codec.decode(codec.encode(EVENT)) == EVENT


def test_a_field_from_a_later_version_is_ignored():
    fields = msgspec.msgpack.decode(codec.encode(EVENT)[1:]) | {"colour": "red"}
    assert codec.decode(b"\x01" + msgspec.msgpack.encode(fields)) == EVENT


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "no content"),
        (b"\x02abc", "format 2"),
        (codec.encode(EVENT)[:-3], "truncated"),
        (b"\x01" + msgspec.msgpack.encode({"type": "Nonsense"}), "Nonsense"),
    ],
)
def test_bad_bytes_are_refused_with_the_cause(payload, cause):
    with pytest.raises(InputError, match=cause):
        codec.decode(payload)
