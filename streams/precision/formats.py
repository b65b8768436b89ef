"""Reads one printed record of a training step. Frameworks differ in little but names, so it goes by key."""

import re
import zlib
from functools import lru_cache

from msgspec import Struct

from firstfault.core.settings.precision import LossPattern, compile_pattern
from firstfault.streams.precision.names import CHOSEN, EVALUATION, NUMBER, Claim, Standing, plain, standing

MAX_RECORD = 4_000  # characters either side of the loss
MAX_STEP = 10**15

# For hyperscan: lines that may hold a record.
LOSS_LINE = (
    r"""(?i)loss[\w/]*(?:", "value| train)?["']?[ \t:=]+["'(\[]*[-+]?(?:\.?\d|nan|inf|tensor\(|np\.)"""
    r"| t(?:rl|el):"
)

_VALUE = rf"""["']?(?: *[:=]\s*|\s+)["']?(?:tensor\(|np\.float\d+\()?\[?({NUMBER})(?![\w%]|\.\d|/\d)"""
_LOSS = re.compile(rf"(loss[\w/]{{0,40}}(?: train)?){_VALUE}", re.ASCII)
_LLM_C = re.compile(rf"\bs:(\d{{1,15}}) (trl|tel):({NUMBER})", re.ASCII)
# What is left of "loss" in its name. It is matched backwards, against the reversed text.
_JOINED = re.compile(r"[\w/-]*(?:\.\w*[a-z])?", re.ASCII)  # "train/", and mmengine's "decode."
_WORD = re.compile(r" (\w*[a-z])\b", re.ASCII)
_FIELD = re.compile(r"""((?: \w*[a-z]){1,3})(?: ?\||["'])""", re.ASCII)  # Megatron's "| mtp_1 loss:"
_QUALIFIER = re.compile(rf"train|training|lm|total|test|final|best|packet|with|avg|average|{EVALUATION}")
_COUNT = r"""["']? ?[:=#]?[\s\["']{0,12}(\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15})(?:\.0)?(?!\w|\.\d)"""
_GLOBAL_STEP = re.compile(rf"global[_ ]steps?(?:/max_steps)?{_COUNT}", re.ASCII)
# Not "time per step: 3", "tokens/step 4096", "max steps: 90", or TeamCity's "[12:53:25][Step 1/1]".
_STEP = re.compile(
    r"(?=[stcin_])"  # only for speed
    r"(?<![\w/-])(?<!per )(?<!max )(?<!warmup )(?<!accumulation )(?<!:\d\d\]\[)(?:train[_/]|current_|_)?"
    rf"(?:steps?|step_num|iteration|iter(?:\(\w+\))?|num_updates){_COUNT}",
    re.ASCII,
)
_BATCH = re.compile(rf"(?<![\w/-])(?<!per )batch(?:_idx)?{_COUNT}", re.ASCII)
_EPOCH = re.compile(r"""epoch["']? ?[:=]?[\s\["']{0,4}(\d{1,9}(?:\.\d+)?(?:e-\d+)?)""", re.ASCII)
# mmengine's "Epoch(train) [2][ 10/196]", and the "Epoch: [2][10/196]" of torchvision's examples.
_EPOCH_AND_STEP = re.compile(
    r"epoch(\(\w+\))?:? *\[ *(\d{1,6})(?:/\d+)?\] ?\[ *(\d{1,9})/ *(\d{1,9})\]", re.ASCII
)
_BAR = re.compile(r"[| ] ?(\d{1,9})/(\d{1,9}) \[\d[\d:]*<[^\]]{0,500}\]?", re.ASCII)
_SAMPLES = re.compile(r'"samples_count": (\d{1,15})', re.ASCII)
_MLLOG_KEY = re.compile(r'"key": "([\w/]{1,60})", "value":', re.ASCII)
_RANK = re.compile(
    r"""(?:\[default|(?<![\w-])(?<!lora )(?:global_|local_)?rank["']?[ :=\[]{0,3})(\d{1,6})""", re.ASCII
)
_SLURM_RANK = re.compile(r" *(\d{1,6}): ", re.ASCII)
_EVALUATING = re.compile(
    rf"(?<![\w/.=-])(?:(?:{EVALUATION})(?![\w/.=-])|(?:test|testing)(?:[)\]:\"']| step| iter| epoch| data))"
)
_EVALUATION_SPLIT = re.compile(rf"""[:=] ?["'](?:{EVALUATION}|test)["']""")


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    value: float
    metric: str
    standing: Claim
    step: int | None = None  # None: the log does not say, so records are counted
    epoch: float | None = None  # or whatever else says how far the training has come
    epoch_steps: int = 0  # set when `step` starts again in each epoch of this length
    rank: int | None = None
    mark: int = 0  # tells a copy of a counted record from the next one


def read_record(text: str, metric: str = "") -> Record | None:
    """Read text without `\\r` or `\\n`. `metric` is the plain name of the loss to take, if one was chosen."""
    text = _near_loss(text.lower())
    if "train_runtime" in text:  # a trainer's closing summary
        return None
    if ("trl:" in text or "tel:" in text) and (compact := _LLM_C.search(text)):
        step, name, printed = compact.groups()
        claim = CHOSEN if metric == name else standing(name)
        return Record(float(printed), name, claim, int(step)) if claim and metric in ("", name) else None
    if ":::mllog" in text:
        text = _MLLOG_KEY.sub(r'"\1":', text)
    found = _chosen_loss(text, metric) if metric else _best_loss(text)
    if found is None:
        return None
    claim, name, value, at = found
    if value < 0 and value.is_integer() and " tps: " in text:
        return None  # torchtitan's pipeline stages that compute no loss count -1 for each batch
    return _place(text, at, value, name, claim)


def read_own_record(text: bytes, patterns: tuple[LossPattern, ...]) -> Record | None:
    for pattern in patterns:
        if not (match := compile_pattern(pattern.regex).search(text)):
            continue
        groups = {name: value for name, value in match.groupdict().items() if value}
        try:
            step, epoch, rank = (groups.get(name) for name in (b"step", b"epoch", b"rank"))
            return Record(
                float(groups[b"loss"]),
                plain(pattern.name),
                CHOSEN,
                step=step and _whole(step),
                epoch=epoch and float(_whole(epoch.partition(b".")[0])),
                rank=rank and _whole(rank),
                mark=zlib.crc32(text),
            )
        except (KeyError, ValueError):
            continue  # the groups caught something that is not a number
    return None


def _whole(digits: bytes) -> int:
    number = int(digits.replace(b",", b""))
    if not 0 <= number < MAX_STEP:
        raise ValueError(number)
    return number


def _near_loss(text: str) -> str:
    if len(text) <= MAX_RECORD:
        return text
    at = max(text.find("loss"), 0)
    return text[max(at - MAX_RECORD, 0) : at + MAX_RECORD]


_Loss = tuple[Claim, str, float, int]  # then its name, value and offset


def _best_loss(text: str) -> _Loss | None:
    best: _Loss | None = None
    for match in _LOSS.finditer(text):
        at = match.start()
        name = plain(_name_start(text[max(at - 60, 0) : at][::-1]) + match[1])
        if not (claim := standing(name)):
            continue
        if "train" not in name and _is_evaluation(text, at) and claim[0] is not Standing.EVALUATION:
            claim, name = (Standing.EVALUATION, 0), f"eval_{name}"
        if best is None or claim < best[0]:
            best = (claim, name, float(match[2]), at)
    return best


def _name_start(backwards: str) -> str:
    """A word before the name belongs to it if it is a known one, or if the two fill a field."""
    joined = _JOINED.match(backwards)
    end = joined.end() if joined else 0
    if word := _WORD.match(backwards, end):
        if _QUALIFIER.fullmatch(word[1][::-1]):
            end = word.end()
        elif not end and (field := _FIELD.match(backwards)):
            end = field.end(1)
    return backwards[:end][::-1]


def _is_evaluation(text: str, at: int) -> bool:
    if "val" not in text and "test" not in text:
        return False
    return bool(_EVALUATING.search(text, 0, at) or _EVALUATION_SPLIT.search(text))


def _chosen_loss(text: str, metric: str) -> _Loss | None:
    best = _best_loss(text)
    if best and best[1] == metric:
        return CHOSEN, metric, best[2], best[3]
    match = _metric_pattern(metric).search(text)
    if match is None or (best and best[1] == f"eval_{metric}"):
        return None
    return CHOSEN, metric, float(match[1]), match.start()


@lru_cache(maxsize=64)
def _metric_pattern(metric: str) -> re.Pattern[str]:
    words = "[_/ .-]".join(map(re.escape, metric.split("_")))
    return re.compile(rf"(?<![\w/-]){words}{_VALUE}", re.ASCII)


def _place(text: str, at: int, value: float, name: str, claim: Claim) -> Record | None:
    """Work out which step the loss at offset `at` belongs to."""
    bar = _BAR.search(text) if "<" in text else None
    if bar and bar.end() <= at:
        # Buffered output lands behind whichever bar was drawn last, so that bar says nothing about it.
        text, bar = text[bar.end() :], None
    rank = _rank(text)
    if step := "global" in text and _GLOBAL_STEP.search(text):
        return Record(value, name, claim, _step_number(step), rank=rank)
    if both := "epoch" in text and "[" in text and _EPOCH_AND_STEP.search(text):
        epoch, within, length = int(both[2]), int(both[3]), int(both[4])
        if both[1]:  # mmengine's epochs start at 1, so a resumed run can be placed too
            return Record(value, name, claim, max(epoch - 1, 0) * length + within, rank=rank)
        return Record(value, name, claim, within, epoch, length, rank)
    stated = _EPOCH.search(text) if "epoch" in text else None
    progress = float(stated[1]) if stated else None
    step = ("step" in text or "iter" in text or "num_updates" in text) and _STEP.search(text)
    if step := step or (not bar and "batch" in text and _BATCH.search(text)):
        return Record(value, name, claim, _step_number(step), progress, rank=rank)
    if bar:
        # An empty bar shows a placeholder, or the last epoch's loss.
        return Record(value, name, claim, int(bar[1]), progress, int(bar[2]), rank) if int(bar[1]) else None
    if samples := _SAMPLES.search(text):
        progress = float(samples[1])
    elif claim[0] > Standing.MAIN or not _is_mapping(text):
        return None
    mark = zlib.crc32(text[text.find("{") :].strip().encode(errors="replace"))
    return Record(value, name, claim, None, progress, rank=rank, mark=mark)


def _is_mapping(text: str) -> bool:
    """Whether it is a line of JSON or a trainer's printed dict, which come once for each logged step."""
    return text.lstrip().startswith('{"') or ("{'" in text and ("epoch'" in text or "learning_rate'" in text))


def _step_number(match: re.Match[str]) -> int:
    return int(match[1].replace(",", ""))


def _rank(text: str) -> int | None:
    match = (("rank" in text or "[default" in text) and _RANK.search(text)) or _SLURM_RANK.match(text)
    return int(match[1]) if match else None
