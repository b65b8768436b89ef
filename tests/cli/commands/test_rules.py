import pytest

from tests.support.commands import firstfault

RULE = """\
[[rules]]
name = "team.quota"
category = "storage_quota"
pattern = '存储桶 (?P<bucket>\\S+) 已满|Disk quota exceeded'
transient = true
advice.en = "Empty {bucket}."
examples = ["存储桶 models 已满"]
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "team.toml").write_text(RULE, encoding="utf-8")
    (tmp_path / "firstfault.toml").write_text('[diagnosis]\nrules = ["team.toml"]\n')
    return tmp_path


def test_the_settings_rules_are_tested_and_listed_with_the_builtin_ones(project):
    listed = firstfault("rules", "list", cwd=project).stdout.splitlines()
    assert listed[1].split() == ["team.quota", "storage_quota", "cause", "own,", "transient"]
    tested = firstfault("rules", "test", "--config", project / "firstfault.toml")
    assert tested.returncode == 0
    assert tested.stdout.startswith(f"{len(listed) - 1} of {len(listed) - 1} rules passed")


def test_a_rule_that_misses_its_example_exits_with_1(project):
    (project / "team.toml").write_text(RULE.replace('models 已满"', 'models 满了"'), encoding="utf-8")
    done = firstfault("rules", "test", "team.toml", cwd=project)
    assert done.returncode == 1
    assert done.stdout.splitlines()[0] == "team.quota does not match its example: 存储桶 models 满了"


@pytest.mark.parametrize(("text", "reason"), [(RULE.replace("\\S+", "("), "team.quota"), ("", "no rules in")])
def test_a_bad_file_exits_with_2(project, text, reason):
    (project / "team.toml").write_text(text, encoding="utf-8")
    done = firstfault("rules", "test", "team.toml", cwd=project)
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr


def test_analyze_uses_a_teams_rule(project):
    (project / "job.log").write_text("starting\n存储桶 models 已满\ncleaning up\n", encoding="utf-8")
    assert "Empty `models`." in firstfault("analyze", "job.log", cwd=project).stdout
