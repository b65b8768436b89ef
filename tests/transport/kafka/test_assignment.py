from firstfault.transport.kafka.assignment import HeldPartition
from firstfault.transport.kafka.state import PartitionState
from firstfault.transport.workspace import StateRow, Write


def test_a_claim_counts_the_records_that_its_state_has_seen_already():
    state = PartitionState("state", 0)

    def repeated(committed):
        return HeldPartition(0, committed, committed, committed, end=20, state=state).repeated

    assert repeated(0) == 0
    state.confirm(
        [Write("p", "a", StateRow(9, None, b"x")), Write("q", "b", StateRow(4, None, b"x"))], 9, now=0
    )
    assert [repeated(committed) for committed in (7, 10, 15)] == [3, 0, 0]
