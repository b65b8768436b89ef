"""How often the analyses were right. Fields are named after the columns of the store's views."""

from msgspec import Struct


class Score(Struct):
    dimension: str
    name: str
    votes_up: int
    votes_down: int
    corrections: int
    outcomes_right: int
    outcomes_wrong: int
    agreed: int
    judged: int
    rate: float
    low: float
    high: float


class Coverage(Struct):
    version: str
    failed_jobs: int
    known_jobs: int


class Uncounted(Struct):
    pr: int
    author: str
    finding: str
    status: str


class Accuracy(Struct):
    accuracy: list[Score]
    coverage: list[Coverage]
    uncounted: list[Uncounted]


class Dispute(Struct):
    pr: int
    finding: str
    category: str
    rule: str
    blame: str
    right_category: str
    right_blame: str
    note: str
    url: str
    text: str
    excerpt: list[str]


class DisputeList(Struct):
    disputes: list[Dispute]
