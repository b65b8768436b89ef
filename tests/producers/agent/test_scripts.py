import pytest

from firstfault.producers.agent.scripts import why_unfinished

SCRIPTS = {
    "pytest unit && pytest integration": True,
    "set -e\npython -m pytest unit\n./integration.sh\n": True,
    "pytest; test -f report.xml": True,
    "for part in a b; do go test ./$part; done": True,
    "./unit.sh && ./integration.sh": True,
    "exec 2>&1\n.venv/bin/pytest || exit 1\n./more": True,
    '[ -n "$DEBUG" ] && set -x\nexec shim "$@"\n': False,
    "cd tests && pytest -q": False,
    "set -eo pipefail\n# pytest is last\n. activate\npytest \\\n  -q | tee log  # all; of them\n": False,
    "'''exec' python \"$0\" \"$@\"\n' '''\nfrom pytest import main\nmain()\n": False,
}


@pytest.mark.parametrize(("script", "goes_on"), SCRIPTS.items())
def test_a_script_is_read_wherever_it_is_given(script, goes_on, tmp_path):
    file = tmp_path / "script"
    file.write_text(f"#!/usr/bin/env bash\n{script}")
    file.chmod(0o755)
    commands = [["bash", "-ec", script], ["docker", "exec", "a", "/bin/sh", "-c", script], ["sh", str(file)]]
    assert {bool(why_unfinished(command)) for command in [*commands, [str(file)]]} == {goes_on}


@pytest.mark.parametrize("call", ['subprocess.call([python, "-m", "pytest"])', 'os.system("pytest unit")'])
def test_a_python_script_that_starts_the_runner_may_fail_for_its_own_reasons(call, tmp_path):
    file = tmp_path / "checks.py"
    file.write_text(f"sys.exit(export() | {call})")
    assert why_unfinished(["python3", "-u", str(file)])
    assert why_unfinished([str(file)])
    assert not why_unfinished(["python", "-m", "pytest", str(file)])
    file.write_text("import subprocess\nimport unittest\nunittest.main()")
    assert not why_unfinished(["python", str(file)])


def test_other_programs_arguments_are_no_script():
    assert not why_unfinished(["python", "-m", "pytest", "-k", "a; b && c"])


@pytest.mark.parametrize("command", ["python -m unittest -vf", "go test -failfast ./...", "jest --bail=1"])
def test_a_runner_that_stops_at_a_failure_without_saying_so_is_noticed(command):
    assert "first failure" in why_unfinished(command.split())
