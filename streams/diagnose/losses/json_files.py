"""Megatron's golden values, a trainer's saved state, and other JSON documents that hold a series."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec import structs

from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.rounding import EXACT
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses import trainer_files
from firstfault.streams.diagnose.losses.formats import MAX_STEP
from firstfault.streams.diagnose.losses.names import plain, step_name
from firstfault.streams.diagnose.losses.series import NoLosses, check_step_count, loss_name, series_from

_WRAPPING = lazy_regex(r"^[ \t]*(?://|```).*", re.MULTILINE)  # comments, and a chat's code fence
# A log's "[12:00:00]" or "[INFO]" starts with a bracket too.
_OPENING = lazy_regex(r"""\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[\]{"]|$|-?\d+(?:\.\d|[,\]\s])))""")
_KEY = lazy_regex(r'(?<!\\)"([^"\\]{1,200})"\s*:')
_GOLDEN_DECIMALS = 5


def may_be_document(head: str) -> bool:
    return _OPENING.match(_WRAPPING.sub("", head)) is not None


def is_one_document(text: str) -> bool:
    """Whether the text cannot be JSON lines or a log instead."""
    first_line, _, rest = _WRAPPING.sub("", text).replace("\r", "\n").strip().partition("\n")
    return first_line.strip() in ("{", "[") or (not rest and first_line.startswith('{"'))


def parse_document(text: str) -> Any:
    """Return None for what is no single JSON document, such as JSON lines or a log."""
    text = _WRAPPING.sub("", text).replace("\r", "\n")
    try:
        return json.loads(text, object_pairs_hook=_without_conflicts)
    except RecursionError as error:
        raise InputError("its JSON is nested too deeply") from error
    except ValueError as error:
        if is_one_document(text):
            raise InputError(f"it is not valid JSON: {error}") from error
        return None


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if repr(members.setdefault(key, value)) != repr(value):
            raise InputError(f"its JSON gives the key {key[:40]!r} two different values; keep one of them")
    return members


def read_document(document: Any, metric: str) -> Series:
    if isinstance(document, dict) and "log_history" in document:
        return _trainer_state(document, metric)
    if isinstance(document, list) and document and all(isinstance(entry, dict) for entry in document):
        return _records(document, metric)
    if isinstance(document, list) or (document and all(key.isdigit() for key in document)):
        return _values(document, None, "")
    name = loss_name(document, metric, "key")
    found, steps = document[name], document.get(step_name(document))
    if isinstance(found, dict) and "values" in found:
        return trainer_files.rounded(_golden(found, name), [_GOLDEN_DECIMALS])
    if isinstance(found, dict | list):
        return _values(found, steps if isinstance(steps, list) else None, name)
    return _records([document], metric)


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"its JSON has {_shown(value)} where a list belongs")
    return value


def _trainer_state(state: dict[str, Any], metric: str) -> Series:
    records, means = [], []
    for record in _listed(state["log_history"]):
        if not isinstance(record, dict):
            continue
        if "train_loss" in record and trainer_files.is_summary("train_loss", record):
            means.append((_step(record.get("step", 0)), _number(record["train_loss"]) or 0))
        else:
            records.append(record)
    if not records:
        raise NoLosses("it records no losses; a short training needs `logging_steps=1`")
    series = trainer_files.restored(_records(records, metric), means)
    reached, planned = _number(state.get("global_step")), _number(state.get("max_steps"))
    if reached and planned and reached < planned:
        note = f"it was saved at step {reached:.0f} of {planned:.0f}, and knows nothing of later ones"
        return structs.replace(series, notes=(note,))
    return series


def _golden(metric: dict[str, Any], name: str) -> Series:
    values = metric["values"]
    check_step_count(len(values if isinstance(values, dict) else _listed(values)))
    if isinstance(values, dict):
        pairs = list(values.items())
    else:  # older files list every `step_interval`th value
        start, every = _step(metric.get("start_step", 0)), _step(metric.get("step_interval", 1))
        pairs = [(start + index * every, value) for index, value in enumerate(values)]
    return _series([(step, value) for step, value in pairs if value != "nan"], name)  # "nan": not recorded


def _values(found: dict[str, Any] | list[Any], steps: list[Any] | None, name: str) -> Series:
    check_step_count(len(found))
    if isinstance(found, dict):
        return _series(found.items(), name)
    if steps is not None:
        if len(steps) != len(found):
            raise InputError(f"its JSON lists {len(steps)} steps but {len(found)} losses")
        return _series(zip(steps, found, strict=True), name)
    if all(isinstance(entry, list) and len(entry) in (2, 3) for entry in found):
        return _series((entry[-2:] for entry in found), name)  # TensorBoard puts the time first
    return _series(enumerate(found, 1), name, counted=True)


def _records(records: list[dict[str, Any]], metric: str) -> Series:
    names = dict.fromkeys(key for record in records for key in record)
    name = loss_name(names, metric, "key")
    norm = trainer_files.gradient_norm(names, name)
    records = [record for record in records if name in record]
    check_step_count(len(records))
    losses = [
        trainer_files.unfiltered(0, _number(record.get(norm)))
        if norm and _number(record[name]) == 0
        else record[name]
        for record in records
    ]
    if step := step_name(records[0]):
        series = _series(zip((record.get(step) for record in records), losses, strict=True), name)
    else:
        series = _series(enumerate(losses, 1), name, counted=True)
    return trainer_files.restored(series) if trainer_files.wrote(names) else series


def as_tracked(series: Series, head: str) -> Series:
    """JSON lines are read as a log is, but a program wrote their numbers whole.

    Not so a loss inside a string, as in a console's output that was wrapped in JSON.
    """
    keys = set(_KEY.findall(head))
    is_json = all(line.lstrip().startswith("{") for line in head.splitlines() if line.strip())
    if not is_json or series.metric not in map(plain, keys):
        return series
    series = structs.replace(series, rounding=EXACT)
    return trainer_files.restored(series) if trainer_files.wrote(keys) else series


def _series(pairs: Iterable[Iterable[Any]], name: str, counted: bool = False) -> Series:
    values: dict[int, float] = {}
    for step, value in pairs:
        if value is None:
            continue
        if (number := _number(value)) is None:
            raise InputError(f"the loss {_shown(value)} of step {_shown(step)} is not a number")
        if repr(earlier := values.setdefault(_step(step), number)) != repr(number):
            raise InputError(f"step {step} is both {earlier} and {number}; keep one of them")
    if not values:
        raise NoLosses("it records no losses")
    return series_from(values, plain(name), counted=counted)


def _step(value: Any) -> int:
    number = _number(value)
    if number is None or not (0 <= number < MAX_STEP and number.is_integer()):
        raise InputError(f"the step {_shown(value)} is not a whole number, 0 or more")
    return int(number)


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:40]
