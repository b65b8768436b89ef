import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import FIRSTFAULT, clean_environment, eventually
from tests.support.histories import BROKEN, CRASH, Repository, model


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


def planted(repo, in_loss="", at_top=""):
    """Commits that do not run stand where a search looks first."""
    repo.commit()
    culprit = repo.commit(model(in_loss, at_top))
    repo.commit(model(in_loss, BROKEN))
    repo.commit()
    repo.commit(model(in_loss, at_top))
    repo.commit()
    return culprit


def assert_confirms(answer, culprit):
    assert (answer["culprit"], answer["confirmed"]) == (culprit, True)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.parametrize(
    ("in_loss", "at_top", "difference"),
    [
        (CRASH, "", "ValueError: the mask has the wrong shape"),
        ("value += 2e-6 * (step >= 12)", "", "first differ at step 12"),
        ("", "COST = 1.1", "`step_time`"),
        (CRASH.replace(":", " and noise.random() < 0.5:"), "", "ValueError"),
        ("value = value if step < 9 else float('nan')", "", "nan"),
    ],
    ids=["exception", "drift", "slowdown", "flaky", "nan"],
)
def test_finds_what_was_planted_past_commits_that_do_not_run(repo, in_loss, at_top, difference):
    culprit = planted(repo, in_loss, at_top)
    repo.write({"train.py": "an edit that is not committed", "notes.txt": "untracked"})
    answer = repo.bisect()
    assert_confirms(answer, culprit)
    assert difference in answer["difference"]
    skipped = sum(tested["skipped"] for tested in answer["evidence"])
    assert skipped > 0
    assert answer["probes"] == len(repo.runs.read_text()) + skipped


def test_a_loss_probe_stops_at_the_step_and_leaves_no_process(repo, tmp_path):
    # After the ends' first runs, a training that is not stopped never ends.
    wait = f"""if step == 20 and len(open({str(repo.runs)!r}).read()) > 2: __import__('time').sleep(999)"""
    worker = f"""import subprocess
worker = subprocess.Popen(['sleep', '999'], start_new_session=True)
open({str(tmp_path / "pids")!r}, 'a').write(f'{{worker.pid}} ')"""
    repo.good = repo.commit(model(wait, worker))
    repo.pass_time()
    culprit = repo.commit(model(f"value += 2e-6 * (step >= 5)\n    {wait}", worker))
    repo.pass_time()
    answer = repo.bisect()
    assert_confirms(answer, culprit)
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == answer["probes"]
    assert not any(map(is_running, pids))


def test_losses_that_differ_between_runs_blame_nobody(repo):
    repo.good = repo.commit(model("value += noise.random() * 1e-4"))
    repo.pass_time()
    answer = repo.bisect()
    assert (answer["culprit"], answer["ending"]) == (None, "no_difference")
    assert "differ between runs of one commit" in answer["conclusion"]


def test_a_noisy_loss_that_got_worse_is_still_found(repo):
    repo.good = repo.commit(model("value += noise.random() * 1e-3"))
    repo.commit()
    culprit = repo.commit(model("value += 1 + noise.random() * 1e-3"))
    repo.commit()
    answer = repo.bisect()
    assert_confirms(answer, culprit)
    assert "final_loss" in answer["difference"]


def test_a_good_end_that_is_bad_too_clears_the_code(repo):
    repo.good = repo.commit(model(CRASH))
    repo.pass_time()
    done = repo.run()
    assert done.returncode == 1
    assert "the cause is not in the code" in done.stdout
    assert "--in-place" in done.stderr


def test_a_merge_of_two_good_branches_can_be_the_culprit(repo):
    check = "if step == 7 and all(map(__import__('os').path.exists, 'ab')): raise KeyError('both')"
    start = repo.commit(model(check))
    repo.good = repo.commit()
    repo.commit({"a": ""})
    repo.git("checkout", "-b", "side", start)
    repo.commit({"b": ""})
    repo.git("checkout", "main")
    repo.git("merge", "side", "--no-edit")
    merge = repo.git("rev-parse", "HEAD")
    repo.commit()
    assert_confirms(repo.bisect(), merge)


def test_a_test_that_failed_all_along_is_not_the_difference(repo):
    tests = "def test_old():\n    assert 1 == 2\n\ndef test_new():\n    assert {}\n"
    repo.good = repo.commit({"test_it.py": tests.format("True")})
    culprit = repo.commit({"test_it.py": tests.format("[] == [1]")})
    repo.commit()
    command = [sys.executable, "-m", "pytest", "-q"]
    answer = repo.bisect(command=command, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert_confirms(answer, culprit)
    assert "test_new" in answer["difference"]


def test_runs_the_commits_package_with_a_script_that_is_not_committed(repo):
    repo.good = repo.commit({"src/library.py": "", "tools/helper.py": ""})
    culprit = repo.commit({"src/library.py": "raise OSError('no such device')"})
    repo.commit()
    repo.write({"tools/check.py": "import library, helper"})
    (link := repo.folder.with_name("link")).symlink_to(repo.folder)
    command = [sys.executable, "-S", str(link / "tools/check.py")]
    repo.write({"tools/helper.py": "an edit that is not committed"})
    installed = {"PYTHONPATH": str(repo.folder / "src")}
    assert_confirms(repo.bisect(command=command, env=installed, cwd="tools"), culprit)


@pytest.mark.parametrize("flags", [(), ("--in-place",)])
def test_submodules_follow_each_commit(repo, tmp_path, flags):
    library = Repository(tmp_path / "library")
    bad = library.commit(model(CRASH))
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.folder), "library")
    repo.git("-C", "library", "checkout", library.good)
    repo.good = repo.commit()
    repo.commit()
    repo.git("-C", "library", "checkout", bad)
    culprit = repo.commit()
    assert_confirms(repo.bisect(*flags, command=[sys.executable, "-S", "library/train.py"]), culprit)


def test_in_place_keeps_a_build_and_refuses_uncommitted_changes(repo):
    repo.good = repo.commit({".gitignore": "build\n", "version": ""})
    culprit = repo.commit(model(CRASH))
    repo.commit()
    repo.write({"build/library": "built"})
    command = ["sh", "-c", f"cat build/library > version && {sys.executable} -S train.py"]
    assert_confirms(repo.bisect("--in-place", command=command), culprit)
    repo.write({"version": "mine"})
    done = repo.run("--in-place")
    assert (done.returncode, (repo.folder / "version").read_text()) == (2, "mine")
    assert "commit or stash" in done.stderr


@pytest.mark.parametrize(
    ("stop", "flags"), [(signal.SIGINT, ()), (signal.SIGKILL, ()), (signal.SIGKILL, ("--in-place",))]
)
def test_a_stopped_search_resumes_and_leaves_nothing_behind(repo, tmp_path, stop, flags):
    waiting = tmp_path / "waiting"
    hang = f"""import os, time
if os.path.exists(os.environ['RUNS']) and os.path.getsize(os.environ['RUNS']) == 3 and 'HANG' in os.environ:
    open({str(waiting)!r}, 'w').write(str(os.getpid()))
    time.sleep(999)"""
    repo.good = repo.commit(model("", hang))
    repo.pass_time()
    culprit = repo.commit(model(CRASH, hang))
    repo.commit()
    before, arguments = repo.state(), [FIRSTFAULT, *repo.arguments(*flags)]
    with subprocess.Popen(
        arguments,
        cwd=repo.folder,
        env=clean_environment(HANG="1", **repo.environment),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        pid = eventually(lambda: waiting.exists() and waiting.read_text(), "the fourth run")
        second = repo.run(*flags)
        first.send_signal(stop)
    assert "another `firstfault bisect` is running" in second.stderr
    if stop == signal.SIGINT:
        assert (first.returncode, repo.state(), is_running(pid)) == (130, before, False)
    done = repo.run(*flags)
    assert "resuming after 3 runs" in done.stderr
    assert f"`{culprit[:10]}` is the culprit" in done.stdout
    assert (repo.state(), is_running(pid)) == (before, False)
    assert not (repo.folder / ".git/firstfault-bisect").exists()


def test_a_hang_is_a_failure_and_a_higher_budget_resumes(repo):
    repo.good = repo.commit({"check.sh": ""})
    repo.commit({"check.sh": "sleep 999"})
    command = ["sh", "check.sh"]
    answer = repo.bisect("--timeout", "3", "--max-probes", "3", command=command)
    assert (answer["confirmed"], answer["probes"]) == (False, 3)
    assert "ran out of time" in answer["difference"]
    assert "resuming after 3 runs" in repo.run("--timeout", "3", "--max-probes", "4", command=command).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--good", "nowhere"), "'nowhere' is no commit"),
        (("--good", "main", "--bad", "main~"), "the wrong way round"),
        (("--", "no-such-program"), "'no-such-program': command not found"),
        (("--kpi", "speed"), "no KPI named 'speed'; it has final_loss, job_duration, step_time"),
    ],
)
def test_bad_input_names_its_cause(repo, flags, cause):
    repo.commit()
    before, done = repo.state(), repo.run(*flags)
    assert (done.returncode, repo.state()) == (2, before)
    assert cause in done.stderr and "run 3:" not in done.stderr


@pytest.mark.parametrize(
    ("other", "planted"),
    [("assert 1 is None", "assert 1 > 5"), ("print('hi'); sys.exit(125)", "print('hi'); sys.exit(1)")],
    ids=["statement", "status"],
)
def test_failures_with_no_message_are_told_apart(repo, other, planted):
    suspects = [repo.commit({"train.py": f"import sys\n{line}\n"}) for line in (other, planted)]
    answer = repo.bisect()
    assert (answer["ending"], answer["suspects"]) == ("ambiguous", suspects)
