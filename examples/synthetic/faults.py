"""The ways in which a job can fail, read from faults.toml."""

from pathlib import Path

import msgspec


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    step: str
    category: str  # the truth. Only the invented people know it, and they vote by it
    text: str  # what the step prints. For a test, the body of its failure, which ends in its message
    path: str = ""  # the file whose change causes it
    test: str = ""
    exit_code: int = 1
    remark: str = ""  # what somebody says who corrects its analysis


FAULTS = msgspec.toml.decode(Path(__file__).with_name("faults.toml").read_bytes(), type=dict[str, Fault])
