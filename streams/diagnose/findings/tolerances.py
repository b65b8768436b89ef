"""numpy's and PyTorch's comparisons fail in the same words, whether they check a loss or anything else."""

from firstfault.core.findings import SourcePlace
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.places import Block, enclosing_test, frames, own_code

_NOT_CLOSE = lazy_regex(
    r"Not equal to tolerance rtol=|Arrays are not (?:almost )?equal|(?:Tensor-likes|Scalars) are not close!"
)
_ASSERTION = lazy_regex(r"\bAssertionError\b")
_LOSS = lazy_regex(r"(?<![A-Za-z])(?:loss(?:es)?|LOSS)(?![a-z])|Loss(?:es)?(?![a-z])")
_BASELINE = lazy_regex(r"(?i)baseline|golden|ground.?truth|(?<![a-z])(?:base|gt)_loss")
_REACH = 2  # numpy leaves the exception's line bare, and starts its message below


def is_loss_check(block: Block, line: int, test: str | None) -> bool:
    """Say whether the error on `line` is a training's losses that differ from their baseline.

    The code that made the comparison has to name a loss. In a test it has to name a baseline too,
    or any unit test of a loss function would count.
    """
    message = " ".join(text for number, text in block if line <= number <= line + _REACH)
    if not (_ASSERTION.search(message) and _NOT_CLOSE.search(message)):
        return False
    stack = frames(block, line)
    caller = _caller(block, line, next(iter(own_code(block, line) or stack), None))
    frame = enclosing_test(stack)
    in_test = test or (frame and frame.function)
    return bool(_LOSS.search(caller) and (not in_test or _BASELINE.search(f"{in_test} {caller}")))


def _caller(block: Block, line: int, place: SourcePlace | None) -> str:
    """Return the file's name, the function and the statement that asked for the comparison."""
    if place is None:
        return ""
    frame = f'{place.file.rpartition("/")[2]}", line {place.line}'
    below_frame = {number + 1 for number, text in block if frame in text}
    source = [text for number, text in block if number < line and (number in below_frame or text[:2] == "> ")]
    return " ".join([place.file.rpartition("/")[2], place.function, *source[-1:]])
