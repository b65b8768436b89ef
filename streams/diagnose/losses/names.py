"""Which names mean the training loss or the step, in a log line, a column heading or a JSON key."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

from firstfault.core.text.regexes import lazy_regex

NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
NUMBER_START = r"[-+]?(?:\.?\d|nan|inf)"
NUMBER_CELL = lazy_regex(NUMBER, re.ASCII | re.IGNORECASE)
EVALUATION = r"val|valid|validat(?:e|ion|ing)|eval|evaluat(?:e|ion|ing)"

# Best first.
STEP_NAMES = (
    *("global_step", "trainer_global_step", "train_global_step", "step", "steps", "train_step", "step_num"),
    *("current_steps", "iteration", "iter", "num_updates", "update", "batch", "batch_idx", "步数"),
)
_MAIN = (
    *("loss", "train_loss", "training_loss", "loss_train", "lm_loss", "reduced_train_loss"),
    *("train_loss_step", "loss_step", "total_loss", "train_total_loss", "loss_total", "trl", "损失"),
)
_EVALUATION = lazy_regex(rf"(?:^|_)(?:{EVALUATION}|test|dev|tel)(?:_|$)")
_NOT_A_STEP_LOSS = lazy_regex(
    r"(?:^|_)(?:scale|scaler|scaling|weight|md5|coef|coeff|factor|ratio|type|tol|tolerance|threshold|time"
    r"|diff|best|final|min|max|std|base|baseline|gt|expected|packet|epoch|with)(?:_|$)"
)


class NamePriority(IntEnum):
    """How good a name's claim to be the training loss is. Lower is better."""

    CHOSEN = 0  # by the team's pattern or the `metric` setting
    MAIN = 1
    PART = 2  # one term of the loss, such as act_loss
    EVALUATION = 3


Claim = tuple[NamePriority, int]  # the number orders the names of one priority
CHOSEN: Claim = (NamePriority.CHOSEN, 0)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """Spell `train/loss`, `Train Loss` and `train-loss` alike."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


@lru_cache(maxsize=1024)
def claim_of(name: str) -> Claim | None:
    """Rank a plain name among those of losses; None if it is not one."""
    if name in _MAIN:
        return NamePriority.MAIN, _MAIN.index(name)
    if name == "tel":  # llm.c's test loss
        return NamePriority.EVALUATION, 0
    if not any(word.endswith("loss") for word in name.split("_")) or _NOT_A_STEP_LOSS.search(name):
        return None
    if _EVALUATION.search(name):
        return NamePriority.EVALUATION, 0
    return NamePriority.PART, -1 if is_total(name) else 0


def priority_of(name: str) -> NamePriority | None:
    return claim[0] if (claim := claim_of(name)) else None


def is_total(name: str) -> bool:
    return "total" in plain(name).split("_")


def best_losses(names: Iterable[str], metric: str = "") -> list[str]:
    """Return the names with the best claim: one, unless several are as good."""
    if metric:
        return [name for name in names if plain(name) == plain(metric)]
    claims = [(claim, name) for name in names if (claim := claim_of(plain(name)))]
    # Beside a total, even `loss` is only a term.
    claims = [
        (claim, name) for claim, name in claims if claim[0] is NamePriority.MAIN and is_total(name)
    ] or claims
    best = min((claim for claim, _ in claims), default=None)
    equals = [name for claim, name in claims if claim == best]
    return [name for name in equals if not any(_is_term_of(name, other) for other in equals)]


@lru_cache(maxsize=1024)
def _is_term_of(name: str, total: str) -> bool:
    """As `actor/pg_loss` is of `actor/loss`."""
    return set(plain(total).split("_")) < set(plain(name).split("_"))


def step_name(names: Iterable[str]) -> str | None:
    spelled = {plain(name): name for name in reversed(list(names))}
    return next((spelled[name] for name in STEP_NAMES if name in spelled), None)
