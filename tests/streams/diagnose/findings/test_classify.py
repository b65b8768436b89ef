import pytest

from firstfault.streams.diagnose.rules.rule import Wording
from firstfault.streams.diagnose.rules.ruleset import Rule, RuleSet, builtin_rules
from tests.support.marked_logs import first_finding

TRACEBACK = 'Traceback (most recent call last):\n  File "/src/train.py", line 9, in main\n    run()\n'
IN_A_TEST = 'Traceback (most recent call last):\n  File "/src/test_io.py", line 9, in test_load\n    run()\n'
TORCH_WORKER = f"""{TRACEBACK}▶9 IndexError: Caught IndexError in DataLoader worker process 2.
Original Traceback (most recent call last):
  File "/src/data.py", line 31, in __getitem__
  File "/usr/lib/python3.11/site-packages/table.py", line 5, in row
IndexError: row 12 is out of range"""


@pytest.mark.parametrize(
    ("log", "category", "transient"),
    [
        (f"{TRACEBACK}▶9 ZeroDivisionError: division by zero", "exception", False),
        (f"{TRACEBACK}▶9 torch.OutOfMemoryError: CUDA out of memory.", "gpu_oom", False),
        (f"▶9 {TRACEBACK}RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu_fault", True),
        (
            "▶9 OSError: (External) failed\nOut of memory error on GPU 0. Cannot allocate 2GB",
            "gpu_oom",
            False,
        ),
        (f'{TRACEBACK}    raise OSError("No space left on device")\n▶9 TypeError: bad', "exception", False),
        ('▶9     full = OSError("No space left on device")\nE   KeyError: 1', "test_failure", False),
        ('  File "a.py", line 1\n    die("No space left on device")\n▶9 KeyError: 1', "exception", False),
        (
            "__ test_a __\n▶9 E   KeyError: 1\n__ test_b __\nE   OSError: Disk quota exceeded",
            "test_failure",
            False,
        ),
        (TORCH_WORKER, "dataloader_crash", False),
        (TORCH_WORKER.replace("row 12 is out of range", "No space left on device"), "disk_full", True),
        (f"{IN_A_TEST}▶9 KeyError: 'name'", "test_failure", False),
        (f"{IN_A_TEST}▶9 PermissionError: [Errno 13] Permission denied: 'a'", "test_failure", False),
        (f"{IN_A_TEST}▶9 RuntimeError: CUDA out of memory.", "gpu_oom", False),
        (f"{IN_A_TEST}▶9 HTTPError: 503 Server Error: Service Unavailable", "test_failure", True),
        (TRACEBACK.replace("main", "test") + "▶9 KeyError: 'name'", "exception", False),
        (
            "___ ERROR collecting a.py ___\n▶9 E   ModuleNotFoundError: No module named 'x'",
            "dependency",
            False,
        ),
        ("conftest.py:1: in <module>\n▶9 E   ModuleNotFoundError: No module named 'x'", "dependency", False),
        ("▶9 ____ test_retry ____\nlog: Connection reset by peer\nE   assert 1 == 2", "test_failure", False),
        ("▶9 FAILED a.py::test_x - assert 'Connection timed out' == ''", "test_failure", False),
        (
            "__ test_a __\n▶9 E   ReadTimeout: HTTPSConnectionPool(host='hub'): Read timed out.",
            "network",
            True,
        ),
        (f"fetch: Connection timed out\n{TRACEBACK}▶9 ValueError: bad size", "exception", False),
        (f"ReadTimeoutError: Read timed out.\n{TRACEBACK}▶9 OSError: no model", "network", True),
        ("▶9 OSError: 127.0.0.1:5432: Connection refused", "network", False),
        ("▶9 error: could not compile `app`\n  `rustc` (signal: 9, SIGKILL: kill)", "host_oom", True),
        ("▶9 a.cc:1:1: fatal error: error writing to a.s: No space left on device", "disk_full", True),
        ("▶9 error: unused import: `Vec`\n  --> src/a.rs:1:5", "compile_error", False),
        ("▶9 error: needless return\n  = note: `-D clippy::all` implied by `-D warnings`", "lint", False),
        ("▶9 thread 'sum::is_zero' panicked at src/sum.rs:3:5:", "test_failure", False),
        ("▶9 thread 'main' panicked at src/main.rs:3:5:", "crash", False),
        ("▶9 ##[error]Process completed with exit code 137.", "host_oom", True),
        ("▶9 the widget does not frob\n##[error]Process completed with exit code 1.", "unknown", False),
    ],
)
def test_the_most_specific_line_of_the_block_decides(log, category, transient):
    finding = first_finding(log)
    assert (finding.category, finding.transient) == (category, transient)


def test_an_unknown_error_keeps_the_rankers_lines_and_claims_no_rule():
    finding = first_finding("ok\n\nbefore\n▶7 the widget does not frob\nafter", step="build")
    assert (finding.line, finding.lines, finding.step_line, finding.score) == (4, (3, 5), 4, 0.7)
    assert finding.excerpt == ("before", "the widget does not frob", "after")
    assert (finding.rule, finding.certain) == ("", False)


def test_a_workers_error_names_the_teams_own_file_and_the_training_step():
    finding = first_finding(f"loss: 1.5, global_step: 41\n\n{TORCH_WORKER}", rank=3)
    assert finding.cause.en == (
        "A data loader worker raised `IndexError`: `row 12 is out of range`. "
        "It happened on rank 3, after training step 41."
    )
    assert "rank 3" in finding.cause.zh and "第 41 步" in finding.cause.zh
    assert "`/src/data.py:31`" in finding.advice.en and "`/src/data.py:31`" in finding.advice.zh
    assert finding.certain


def test_a_key_error_is_read_from_the_end_of_its_one_long_line():
    frames = r'  File "/src/data.py", line 3, in get\n    pick()\n' * 40
    relay = r"▶9 KeyError: 'DataLoader worker(1) caught KeyError with message:\nTraceback:\n" + frames
    car, bus = (first_finding(rf"{relay}KeyError: \'{key}\'\n'") for key in ("car", "bus"))
    assert "`KeyError`: `'car'`" in car.cause.en
    assert car.signature != bus.signature


def test_a_heading_gives_way_to_the_line_that_names_the_crash():
    log = "▶9 Error Message Summary:\nFatalError: `Segmentation fault` is detected by the operating system."
    assert (first_finding(log).line, first_finding(log).lines) == (2, (1, 2))


@pytest.mark.parametrize(
    ("log", "exit_code", "category"),
    [
        ("▶3 still working", 124, "timeout"),
        ("▶3 still working", 241, "unknown"),
        ("▶9 FatalError: `Termination signal` is detected\n\n+ exit_code=124", 1, "timeout"),
        ("▶9 ValueError: bad size", 137, "exception"),
        ("▶9 Caused by:\n  `rustc " + "--extern a " * 900 + "` (signal: 9, SIGKILL: kill)", 101, "host_oom"),
    ],
)
def test_the_exit_status_speaks_only_where_the_lines_do_not(log, exit_code, category):
    assert first_finding(log, exit_code=exit_code).category == category


def test_an_error_that_training_outlives_is_not_shown_live():
    log = "▶9 RuntimeError: CUDA out of memory."
    assert first_finding(log).certain
    assert not first_finding(f"{log}\n\nloss: 1.0, global_step: 2").certain


def test_a_teams_rule_decides_its_block_in_its_own_words():
    rule = Rule(
        name="team.quota",
        pattern=r"bucket (?P<bucket>\w+) is over quota",
        category="quota",
        signature=("bucket",),
        advice=Wording("Empty {bucket}."),
        examples=("bucket a is over quota",),
    )
    rules = RuleSet([rule], builtin_rules())
    finding = first_finding(
        "bucket models is over quota by 3 GB\n▶9 OSError: Disk quota exceeded", rules=rules
    )
    assert (finding.category, finding.advice.zh) == ("quota", "Empty `models`.")
    assert finding.signature == first_finding("▶9 put: bucket models is over quota", rules=rules).signature
    assert finding.signature != first_finding("▶9 put: bucket logs is over quota", rules=rules).signature
