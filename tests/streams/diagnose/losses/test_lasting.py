"""The lines are made up, in the forms that these trainers print."""

import pytest

from firstfault.streams.diagnose.losses.lasting import LASTING_STEPS, NonFiniteWatch


def ever_lost(lines, size=None):
    watch, text = NonFiniteWatch(), "".join(lines).encode()
    pieces = [text[at : at + size] for at in range(0, len(text), size)] if size else map(str.encode, lines)
    for piece in pieces:
        watch.feed(1, piece)
        if why := watch.lost():
            return why
    return ""


def plain(values, every=1, prefix=""):
    return [f"{prefix}step {n * every} loss {value}\n" for n, value in enumerate(values, 1)]


def megatron(step, loss, scale, skipped=0, nan=0):
    shown = f"lm loss: {loss:E} | " if loss else ""
    return (
        f" iteration {step:8}/    9000 | learning rate: 0.000E+00 | {shown}loss scale: {scale:.1f} | "
        f"grad norm: nan | number of skipped iterations: {skipped:3} | number of nan iterations: {nan:3} |\n"
    )


def deepspeed(step):
    scale = 2 ** (33 - step)
    return (
        "[2026-01-01 10:00:00,000] [INFO] [loss_scaler.py:183:update_scale] [deepspeed] OVERFLOW! Rank 0 "
        f"Skipping step. Attempted loss scale: {scale}, reducing to {scale // 2}\n"
    )


def trainer(step, loss, norm):
    return f"{{'loss': {loss}, 'grad_norm': {norm}, 'learning_rate': 0.0, 'epoch': {step / 100}}}\n"


def bar(step, loss):
    return f"\rEpoch 0:  10%|#| {step}/900 [00:01<00:09, 9.1it/s, loss={loss}]"


@pytest.mark.parametrize("size", [None, 7, 4096])
def test_a_loss_that_stays_non_finite_is_lost_however_it_arrives(size):
    lines = plain([2.5] * 5 + ["nan", "inf"] * (LASTING_STEPS // 2))
    assert ever_lost(lines, size) == "its losses were not finite from step 6 to 45"
    assert not ever_lost(lines[:-1], size)


@pytest.mark.parametrize(
    "lines",
    [
        plain(["nan"] * 40),
        plain([2.5] + ["nan"] * 10, every=100),
        [megatron(step, None, 1, nan=1) for step in range(1, 50)],
        [trainer(step, 0.0, "nan") for step in range(1, 50)],
        [bar(step, "nan.0" if step > 5 else 2.5) for step in range(1, 60)],
        [f"\x1b[32mstep: {step}\x1b[0m  loss: \x1b[31mnan\x1b[0m\r\n" for step in range(1, 50)],
    ],
    ids=["from the start", "seldom logged", "Megatron", "Trainer", "a bar", "in colour"],
)
def test_each_form_of_a_lost_training(lines):
    assert ever_lost(lines)


@pytest.mark.parametrize(
    "lines",
    [
        plain(([2.5] + ["nan"] * 30) * 5),
        plain([2.5] + ["nan"] * 9 + [2.4], every=100),
        plain(["inf"] * 34 + [2.5] * 50),
        [megatron(step, None, 2 ** (32 - step // 3), skipped=1) for step in range(1, 60)],
        [line for step in range(1, 33) for line in (deepspeed(step), trainer(step, 0.0, "nan"))],
        [trainer(step, 2.5, "nan") for step in range(1, 200)],
        [f"step {step} loss 2.5\nstep {step} eval_loss nan\n" for step in range(1, 200)],
        [line for line in plain([2.5] + ["nan"] * 9) for _ in range(8)],
        [*plain([2.5] + ["nan"] * 30), "***** Running training *****\n", *plain(["nan"] * 30)],
        ["ValueError: the loss is nan\n"] * 200,
    ],
    ids=[
        *("spells", "spoilt means", "a scaled loss", "Megatron", "DeepSpeed", "GradScaler", "evaluation"),
        *("copies", "two trainings", "no steps"),
    ],
)
def test_what_may_be_healthy_is_not_lost(lines):
    assert ever_lost(lines) == ""


def test_one_rank_is_enough_unless_it_never_had_a_loss():
    def ranks(second):
        both = zip(plain([2.5] * 60, prefix="[rank0]: "), plain(second, prefix="[rank1]: "), strict=True)
        return [line for pair in both for line in pair]

    assert ever_lost(ranks([2.5] * 10 + ["nan"] * 50)).startswith("rank 1's losses")
    assert ever_lost(ranks(["nan"] * 60)) == ""
