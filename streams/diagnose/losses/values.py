"""Finds the loss among the numbers on a line. Frameworks differ in little but names, so it goes by name."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses.names import (
    CHOSEN,
    EVALUATION,
    NUMBER,
    Claim,
    NamePriority,
    best_losses,
    claim_of,
    plain,
)

# For hyperscan: lines that may hold one.
LOSS_LINE = r"""(?i)loss[\w/]*(?: train)?["']?[ \t:=]+["'(\[]*[-+]?(?:\.?\d|nan|inf|tensor\(|np\.)"""

_VALUE = (
    rf"""["']?(?: *[:=]\s*|\s+)["']?(?:tensor\(|np\.float\d+\()?\[?({NUMBER})"""
    r"(?:(?<=[nf])\.0+)?(?![\w%]|\.\d|/\d)"  # Lightning prints "nan.0"
)
_LOSS = lazy_regex(rf"(loss[\w/]{{0,40}}(?: train)?){_VALUE}", re.ASCII)
# What is left of "loss" in its name. It is matched backwards, against the reversed text.
_JOINED = lazy_regex(r"[\w/-]*(?:\.\w*[a-z])?", re.ASCII)  # "train/", and mmengine's "decode."
_WORD = lazy_regex(r" (\w*[a-z])\b", re.ASCII)
_FIELD = lazy_regex(r"""((?: \w*[a-z]){1,3})(?: ?\||["'])""", re.ASCII)  # Megatron's "| mtp_1 loss:"
_QUALIFIER = lazy_regex(rf"train|training|lm|total|test|final|best|packet|with|avg|average|{EVALUATION}")
_LOG_LEVELS = ("debug", "info", "warning")
_EVALUATING = lazy_regex(
    rf"(?<![\w/.=-])(?:(?:{EVALUATION})(?![\w/.=-])|(?:test|testing)(?:[)\]:\"']| step| iter| epoch| data))"
)
_EVALUATION_SPLIT = lazy_regex(rf"""[:=] ?["'](?:{EVALUATION}|test)["']""")


class Loss(NamedTuple):
    claim: Claim
    name: str
    number: str  # as printed
    at: int = 0
    others: tuple[str, ...] = ()  # names with as good a claim


def find_loss(text: str, metric: str) -> Loss | None:
    """Take text in lower case. A NaN is never passed over for a finite value with no better claim."""
    losses = _losses(text)
    best = _best(losses)
    least = NamePriority.PART if best and best.claim[0] is NamePriority.PART else NamePriority.MAIN
    for loss in losses.values():
        if loss.claim[0] <= least and loss.name != metric and not math.isfinite(float(loss.number)):
            return loss
    if not metric:
        return best
    if metric in losses:
        return losses[metric]._replace(claim=CHOSEN)
    match = None if f"eval_{metric}" in losses else _metric_pattern(metric).search(text)
    return Loss(CHOSEN, metric, match[1], match.start()) if match else None


def named_loss(name: str, number: str, metric: str) -> Loss | None:
    name = plain(name)
    claim = CHOSEN if name == metric else claim_of(name)
    wanted = metric in ("", name) or not math.isfinite(float(number))
    return Loss(claim, name, number) if claim and wanted else None


def _best(losses: dict[str, Loss]) -> Loss | None:
    if len(losses) < 2:
        return next(iter(losses.values()), None)
    first, *others = best_losses(losses)
    best = losses[first]
    return best._replace(others=tuple(others)) if best.claim[0] is NamePriority.PART else best


def _losses(text: str) -> dict[str, Loss]:
    matches = list(_LOSS.finditer(text))
    names = [_name(text, match, any_word=False) for match in matches]
    losses: dict[str, Loss] = {}
    for match, name in zip(matches, names, strict=True):
        if names.count(name) > 1:  # "policy loss 0.5 value loss 0.25"
            name = _name(text, match, any_word=True)
        if not (claim := claim_of(name)):
            continue
        at = match.start()
        if "train" not in name and _is_evaluation(text, at) and claim[0] is not NamePriority.EVALUATION:
            claim, name = (NamePriority.EVALUATION, 0), f"eval_{name}"
        losses.setdefault(name, Loss(claim, name, match[2], at))
    return losses


def _name(text: str, match: re.Match[str], *, any_word: bool) -> str:
    """A word before the name belongs to it if it is a known one, or if the two fill a field."""
    backwards = text[max(match.start() - 60, 0) : match.start()][::-1]
    joined = _JOINED.match(backwards)
    end = joined.end() if joined else 0
    if word := _WORD.match(backwards, end):
        before = word[1][::-1]
        if _QUALIFIER.fullmatch(before) or (any_word and before not in _LOG_LEVELS):
            end = word.end()
        elif not end and (field := _FIELD.match(backwards)):
            end = field.end(1)
    return plain(backwards[:end][::-1] + match[1])


def _is_evaluation(text: str, at: int) -> bool:
    if "val" not in text and "test" not in text:
        return False
    return bool(_EVALUATING.search(text, 0, at) or _EVALUATION_SPLIT.search(text))


@lru_cache(maxsize=64)
def _metric_pattern(metric: str) -> re.Pattern[str]:
    words = "[_/ .-]".join(map(re.escape, metric.split("_")))
    return re.compile(rf"(?<![\w/-]){words}{_VALUE}", re.ASCII)
