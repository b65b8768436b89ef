from firstfault.transport.engine import Row, Write
from firstfault.transport.kafka.assignment import Claim
from firstfault.transport.kafka.state import PartitionState


def test_a_claim_counts_the_records_that_its_state_has_seen_already():
    state = PartitionState("state", 0)

    def repeated(committed):
        return Claim(0, committed, committed, committed, end=20, state=state).repeated

    assert repeated(0) == 0
    state.confirm([Write("p", "a", Row(9, None, b"x")), Write("q", "b", Row(4, None, b"x"))], 9, now=0)
    assert [repeated(committed) for committed in (7, 10, 15)] == [3, 0, 0]
