import pytest

from firstfault.core.errors import InputError
from firstfault.core.settings.kpis import direction_of
from firstfault.core.settings.root import parse_settings


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("higher", ["train_speed_card4", "acc_top1", "tokens/s", "imagesPerSec"]),
        ("lower", ["train_cost", "gpu_memory", "pass_duration", "ms_per_token"]),
        (None, ["score", "accumulated", "time_to_accuracy", "accuracy_drop", "free_memory", "loss_scale"]),
    ],
)
def test_a_direction_comes_only_from_a_name_that_shows_it(direction, names):
    assert {direction_of(name) for name in names} == {direction}


def test_later_entries_win_and_no_direction_means_inactive():
    toml = """
    [[kpis.rules]]
    name = "*"
    threshold = 0.1
    warmup = 3
    [[kpis.rules]]
    name = "score"
    job = "eval [*]"
    better = "higher"
    warmup = 0
    """
    kpis = parse_settings(toml, "firstfault.toml").kpis
    rule = kpis.rule("score", "declared", "eval [a100]", None)
    assert (rule.better, rule.threshold, rule.min_change, rule.warmup, rule.active) == (
        "higher",
        0.1,
        0.05,
        0,
        True,
    )
    assert not kpis.rule("score", "declared", "train", None).active


@pytest.mark.parametrize(
    "line", ["threshold = 0", "min_change = nan", "warmup = 21", 'better = "up"', "actived = true"]
)
def test_a_bad_entry_is_named(line):
    with pytest.raises(InputError, match=line.split()[0]):
        parse_settings(f'[[kpis.rules]]\nname = "*"\n{line}', "firstfault.toml")
