import json
import math

import pytest

from firstfault.cli.inputs.series_source import load_series
from firstfault.core.errors import InputError
from firstfault.core.rounding import EXACT, Rounding
from tests.support.tracker_files import events, mlflow_files, trainer_output, trainer_rows, write_files

LOSSES = (math.pi, math.e, math.sqrt(2))
EVENTS = "runs/today/events.out.tfevents.1800000000.host.1.0"
each_path = pytest.mark.parametrize(
    "path",
    [
        *("trainer_state.json", "metrics.csv", "metrics.jsonl", "mlflow.db", "mlruns/0/a/metrics/loss"),
        *(EVENTS, "runs", "wandb", "mlruns", "."),
    ],
)


def read(folder, rows, path, **options):
    return load_series(f"{write_files(folder, trainer_output(rows))}/{path}", **options)


def state(losses, **more):
    history = [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
    return json.dumps({"log_history": history, **more})


def logged(first, *losses):
    return [(step, {"loss": loss}) for step, loss in enumerate(losses, first)]


@each_path
@pytest.mark.parametrize("metric", ["", "loss"])
def test_all_files_of_a_run_give_its_losses(tmp_path, path, metric):
    series = read(tmp_path, trainer_rows(LOSSES), path, metric=metric)
    narrow = path.startswith("runs")
    assert (series.steps, series.metric, series.rounding) == ((2, 4, 6), "loss", Rounding(float32=narrow))
    assert series.values == (pytest.approx(LOSSES, rel=1e-7) if narrow else LOSSES)


@each_path
def test_older_trainers_rounded_before_any_tracker_saw_the_loss(tmp_path, path):
    series = read(tmp_path, trainer_rows([3.1416, 2.71, 11.4142]), path)
    assert (series.values, series.rounding) == ((3.1416, 2.71, 11.4142), Rounding(decimals=4))


@each_path
def test_only_a_zero_beside_a_nan_gradient_norm_is_nan(tmp_path, path):
    rows = trainer_rows([2.5, 2.25, 0.0, 0.0], [math.inf, math.nan, 0.5, math.nan])
    assert repr(read(tmp_path, rows, path).values) == "(2.5, 2.25, 0.0, nan)"


@pytest.mark.parametrize("path", ["trainer_state.json", "runs", "wandb", "mlruns", "mlflow.db"])
def test_a_training_too_short_to_log_is_not_read_by_its_mean(tmp_path, path):
    series = read(tmp_path, trainer_rows([]), path)
    assert series.metric == "eval_loss"
    assert "no total training loss, so eval_loss is used" in series.notes[-1]


def test_a_trainer_that_counts_tokens_logs_its_runtime_at_each_step(tmp_path):
    rows = [(step, row | {"train_runtime": 1.0}) for step, row in trainer_rows(LOSSES)]
    assert read(tmp_path, rows, "trainer_state.json").values == LOSSES


@pytest.mark.parametrize(
    ("content", "rounding"),
    [
        ('{"lm loss": {"values": {"1": 10.81548, "2": 10.5}}}', Rounding(decimals=5)),
        ('{"lm loss": {"values": {"1": 10.815483093261719}}}', EXACT),
        (state([2.30258509]), Rounding(decimals=8)),
        ("Wall time,Step,Value\n1.8e9,1,2.5\n", Rounding(float32=True)),
        ("step,loss\n1,2.5\n", EXACT),
        ('{"step": 1, "loss": 2.5}\n{"step": 2, "loss": 2.4}\n', EXACT),
    ],
)
def test_a_file_is_exact_unless_its_writer_rounds(tmp_path, content, rounding):
    assert load_series(write_files(tmp_path, {"a": content}) + "/a").rounding == rounding


def test_the_last_checkpoint_is_read_and_an_early_one_says_so(tmp_path):
    files = {
        f"checkpoint-{n}/trainer_state.json": state([math.pi] * n, global_step=n, max_steps=12)
        for n in (9, 10)
    }
    series = load_series(write_files(tmp_path, files))
    assert len(series.steps) == 10
    assert "checkpoint-10" in series.notes[0]
    assert "saved at step 10 of 12" in series.notes[1]


def test_a_nan_after_the_last_checkpoint_is_found_in_the_events(tmp_path):
    files = {"checkpoint-1/trainer_state.json": state([2.5]), EVENTS: events(logged(1, 2.5, math.nan))}
    assert repr(load_series(write_files(tmp_path, files)).values) == "(2.5, nan)"


def test_the_events_of_a_killed_run_go_on_in_the_next_file(tmp_path):
    files = {
        "events.out.tfevents.1800000000.b": events(logged(1, 4.0, 9.0, 9.0))[:-5],
        "events.out.tfevents.1800000900.a": events(logged(2, 3.0, 2.0)),
    }
    assert load_series(write_files(tmp_path, files)).values == (4.0, 3.0, 2.0)


def test_an_mlflow_metric_is_named_by_its_path(tmp_path):
    rows = [(1, {"train/loss": 0.0, "train/grad_norm": math.nan, "reward": 3.0})]
    write_files(tmp_path / "metrics", mlflow_files(rows))
    series = load_series(f"{tmp_path}/metrics/train/loss")
    assert (series.metric, repr(series.values)) == ("train_loss", "(nan,)")
    assert load_series(f"{tmp_path}/metrics/reward").metric == "reward"
    with pytest.raises(InputError, match="MLflow's reward, not loss"):
        load_series(f"{tmp_path}/metrics/reward", metric="loss")


def test_an_evaluation_is_no_second_run_but_is_mentioned(tmp_path):
    files = {
        "version_0/metrics.csv": "step,loss\n1,2.5\n",
        "version_1/metrics.csv": "step,test_loss\n0,3.5\n",
    }
    series = load_series(write_files(tmp_path, files))
    assert series.values == (2.5,)
    assert "version_1/metrics.csv" in series.notes[1]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"v0/metrics.csv": "step,loss\n1,2.5\n2,2.0\n", "v1/metrics.csv": "step,loss\n1,2.5\n"},
            "name one of v0/metrics.csv, v1/metrics.csv",
        ),
        (
            {"checkpoint-2/trainer_state.json": state([3, 2]), "checkpoint-1/trainer_state.json": state([4])},
            "more than one run",
        ),
        ({"a/trainer_state.json": state([3]), "b/metrics.csv": "step,pg_loss\n1,4\n"}, "more than one run"),
        ({"trainer_state.json": state([3]), EVENTS: events(logged(1, 3, 2))[:-1]}, "runs/today: .*cut short"),
        ({"wandb/run-1/files/output.log": "step 1 loss 2.5\n"}, "holds no trainer_state.json"),
        ({"metrics.csv": "step,lr,ppl\n1,2,3\n"}, "metrics.csv: no column is named loss"),
    ],
)
def test_a_folder_that_is_unclear_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        load_series(write_files(tmp_path, files))
