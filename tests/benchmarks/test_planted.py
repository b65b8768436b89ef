import tomllib

import pytest
from msgspec.structs import replace

from benchmarks.analyzing import findings_by_log
from benchmarks.planted.definitions import PLANTS, Plant, files, is_held_out, load
from benchmarks.planted.recording import NotAsPlantedError, recorded
from benchmarks.planted.scoring import score

PLANT = Plant("KeyError: 'rate'", "exception", ["python -c \"{}['rate']\""])


def finding(text, category="exception", role="root_cause"):
    return {"text": text, "category": category, "role": role}


@pytest.mark.parametrize(
    ("findings", "line", "category"),
    [
        ([finding("[rank1]: KeyError: 'rate'")], True, True),
        ([finding("KeyError: 'rate'", "unknown")], True, False),
        ([finding("KeyError: 'width'"), finding("KeyError: 'rate'")], False, True),
        ([finding("KeyError: 'rate'", role="knock_on"), finding("Killed", "host_oom")], False, False),
        ([], False, False),
    ],
)
def test_only_the_first_root_cause_scores(findings, line, category):
    assert score(PLANT, findings)[:2] == (line, category)


def test_every_edit_fits_the_project():
    untouched = files(PLANT)
    for plant in (load(held_out=False) | load(held_out=True)).values():
        assert all(files(plant)[name] != untouched[name] for name in plant.edit)
    with pytest.raises(ValueError, match="exactly once"):
        files(replace(PLANT, edit={"metrics.py": ["absent", "text"]}))


def test_held_out_plants_are_in_their_own_file_and_no_other():
    for path in PLANTS.glob("*.toml"):
        names = tomllib.loads(path.read_text())
        assert {is_held_out(name) for name in names} == {path.stem == "held_out"}


def test_a_planted_failure_is_run_and_named(tmp_path):
    plants = load(held_out=False)
    names = ("unused-import", "modules-import-each-other")
    logs = {recorded(name, plants[name], tmp_path): plants[name] for name in names}
    for log, findings in findings_by_log(list(logs)).items():
        assert score(logs[log], findings).line


def test_a_log_is_kept_until_what_runs_changes(tmp_path):
    log = recorded("key", PLANT, tmp_path)
    text = log.read_text()
    assert text.endswith("Z ##[error]Process completed with exit code 1.\n")
    assert recorded("key", replace(PLANT, category="crash"), tmp_path).read_text() == text
    assert recorded("key", replace(PLANT, write={"new.py": ""}), tmp_path) != log


@pytest.mark.parametrize(
    ("script", "complaint"),
    [("python prepare.py\nruff check .\npytest -q", "every step passed"), ("false", "is not in")],
)
def test_a_plant_that_misfires_is_refused(tmp_path, script, complaint):
    with pytest.raises(NotAsPlantedError, match=complaint):
        recorded("misfire", replace(PLANT, run=[script]), tmp_path)
