"""What a comment claimed, and what people say is wrong with it. The store's views join the two."""

from typing import Literal

from msgspec import Struct

from firstfault.core.identity import Run
from firstfault.core.messages import RepoEvent

Mark = Literal["right", "wrong", "none"]


class Claim(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a comment says went wrong."""

    finding: str = ""  # its id; changed losses and a failure with no log have none
    category: str
    rule: str = ""
    blame: str = "unknown"
    analysis: str = ""
    workflow: str = ""
    job: str = ""
    url: str = ""
    text: str = ""
    excerpt: tuple[str, ...] = ()


class AnalysisChanged(RepoEvent, frozen=True, kw_only=True, tag="AnalysisChanged"):
    """What a pull request's comment claims from this version on."""

    pr: int
    version: int  # that of the comment's `Wanted`
    causes: int
    claims: tuple[Claim, ...] = ()  # the leading cause first
    model: str = ""  # the language model whose guess it shows


class Correction(Struct, frozen=True, omit_defaults=True):
    finding: str  # as it was typed, so it may name nothing
    category: str = ""
    blame: str = ""
    note: str = ""


class CorrectionsRead(RepoEvent, frozen=True, kw_only=True, tag="CorrectionsRead"):
    """All the corrections that one person's comment holds now. The latest `at` wins."""

    pr: int
    comment_id: str
    author: str
    insider: bool
    corrections: tuple[Correction, ...] = ()


class FindingMarked(RepoEvent, frozen=True, kw_only=True, tag="FindingMarked"):
    """What one person says of a finding on its run's page. The latest `at` wins."""

    run: Run
    author: str
    mark: Mark
    claim: Claim
    correction: Correction
