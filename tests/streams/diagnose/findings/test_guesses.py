import re

import pytest

from firstfault.streams.diagnose.rules.patterns import check_pattern
from firstfault.streams.diagnose.rules.ruleset import builtin_file
from firstfault.streams.history.failures import failure_of
from tests.support.clickhouse_events import verdict
from tests.support.marked_logs import concluded, first_finding, read_marked

LIBRARY = '  File "/opt/venv/lib/python3.12/site-packages/a/b.py", line 1, in <module>\n'
OWN = '  File "train.py", line 1, in <module>\n'


@pytest.mark.parametrize(
    ("log", "category"),
    [
        ("▶9 RuntimeError: the KV cache is too small for 4096 tokens", "gpu_oom"),
        ("__ test_a __\n▶9 E   RuntimeError: not enough memory on device 3", "gpu_oom"),
        ("▶9 ImportError: this needs einops. Run `pip install einops`", "dependency"),
        ("▶9 RuntimeError: widgets requires torch>=2.4, but 2.1 was found", "dependency"),
        (f"{LIBRARY}▶9 AttributeError: module 'numpy' has no attribute 'float'", "dependency"),
        (f"{OWN}▶9 AttributeError: module 'app' has no attribute 'flot'", "exception"),
        (f"{LIBRARY}▶9 torch._dynamo.exc.Unsupported: no graph", "exception"),
        ("▶9 RuntimeError: MIOpen Error: no solver fits", "crash"),
        ("▶9 RuntimeError: rollout worker 3 died", "crash"),
        ("▶9 TimeoutError: the server did not start", "timeout"),
        ("▶9 httpx.ConnectError: All connection attempts failed", "network"),
        ("▶9 ValueError: the loss of batch 4 is NaN", "loss_nan"),
        ("usage: fit [--depth N]\n▶9 depth needs a number", "workflow_config"),
        ("▶9 fit: unknown flag --depht", "workflow_config"),
        ("▶9 ValueError: the version field is a string", "exception"),
        ("__ test_a __\n▶9 E   ModuleNotFoundError: No module named 'einops'", "dependency"),
        ("__ test_a __\n▶9 E   TimeoutError: slow", "test_failure"),
        ("▶9 InvalidArgumentError: the shapes are unlike", "exception"),
        ("▶9 ValueError: no loss was returned. For reference, the keys are a and b", "exception"),
        ("▶9 the loss of step 4 differs from the baseline", "loss_diff"),
        ("▶9 RuntimeError: TPU initialization failed", "gpu_fault"),
        ("▶9 RuntimeError: the CUDA extension is not available", "exception"),
        ("▶9 This needs the label 'run-ci', which is missing", "approval_missing"),
        ("▶9 the pod was evicted", "runner_lost"),
        ("▶9 the credentials were not accepted", "permission"),
        ("▶9 an artifact of this name exists", "workflow_config"),
    ],
)
def test_an_errors_type_and_words_suggest_its_category(log, category):
    finding = first_finding(log)
    assert (finding.category, finding.transient) == (category, False)


@pytest.mark.parametrize(
    ("options", "category"),
    [
        ({"script": "pip install ruff\nnpm test\n"}, "test_failure"),
        ({"script": "pip install pytest\n"}, "dependency"),
        ({"script": "make style\n", "step": "Tests"}, "lint"),
        ({"script": "./ci.sh\n", "step": "Build the wheel"}, "compile_error"),
        ({"script": "./ci.sh\n", "tests": ["sum adds"]}, "test_failure"),
        ({"script": "python train.py --output_format json  # no tests\n"}, "exception"),
        ({"script": "./ci.sh\n"}, "unknown"),
        ({"script": "npm test\n", "exit_code": 143}, "unknown"),
    ],
)
def test_the_step_suggests_the_category_of_any_other_line(options, category):
    assert first_finding("▶9 the widget does not frob", **options).category == category


@pytest.mark.parametrize(("test", "category"), [("t.py::test_a", "test_failure"), ("t.py", "exception")])
def test_an_exception_belongs_to_the_failed_tests_unless_none_could_start(test, category):
    assert first_finding("▶9 KeyError: 1", tests=[test]).category == category


def test_a_guess_says_that_it_is_one_and_only_a_steps_first_finding_gets_it():
    log = "▶9 the widget does not frob\n\n▶5 nor does the gadget whirr"
    first, second = concluded(read_marked(log, script="make lint\n"))
    assert first.cause.en.startswith("This looks like")
    assert (first.category, first.sure_category, second.category) == ("lint", "unknown", "unknown")
    assert failure_of(verdict(), first).category == "unknown"
    assert first.signature == first_finding(log).signature


def test_all_signs_are_valid_patterns_of_built_in_categories_in_both_languages():
    for category, signs in builtin_file("guesses").items():
        assert category in builtin_file("categories")
        for kind, value in signs.items():
            if kind in ("cause", "advice"):
                assert re.search("[一-鿿]", value["zh"])
            else:
                assert [check_pattern(pattern) for pattern in value]
