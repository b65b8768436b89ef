"""One failure as each tool prints it. `{got}` stands for a measurement."""

from tests.support.tool_outputs import pytest_output

RULE = "=" * 70
DIAGNOSTICS = {
    "gcc": (
        """\
In file included from a.cc:1:
/home/ci/checkout/src/ops.h:3:5: error: 'foo' was not declared in this scope
    3 |     foo();
      |     ^~~
src/b.cc:9:1: warning: unused variable 'x' [-Wunused-variable]
src/b.cc:4:1: note: declared here
/home/ci/checkout/src/ops.h:3:5: error: 'foo' was not declared in this scope
""",
        ["src/ops.h"],
    ),
    "ruff": (
        """\
F401 [*] `os` imported but unused
 --> src/a.py:1:8
  |
1 | import os
  |        ^^
  |
help: Remove unused import: `os`

Found 1 error.
[*] 1 fixable with the `--fix` option.
""",
        ["src/a.py"],
    ),
    "ruff for GitHub": (
        "::error title=Ruff (F401),file=/w/src/a.py,line=1::src/a.py:1:8: F401 `os` imported but unused\n",
        ["src/a.py"],
    ),
    "rustc": (
        "warning: unused import\n --> src/a.rs:1:5\nerror[E0308]: mismatched types\n --> src/b.rs:4:9\n",
        ["src/b.rs"],
    ),
    "ld": ("/usr/bin/ld: b.c:(.text+0x5): undefined reference to `h'\n", ["b.c"]),
    "nvcc": ('kernels/add.cu(12): error: identifier "n" is undefined\n', ["kernels/add.cu"]),
    "nvcc, numbered": ("add.cu(12): error #20-D: it is undefined\n", ["add.cu"]),
    "pyright": ('  /w/src/a.py:3:1 - error: "lr" is not defined\n', ["src/a.py"]),
    "eslint": (
        "web/a.js\n  1:1  warning  Unexpected console  no-console\n  2:7  error  'x' is unused  no-unused\n",
        ["web/a.js"],
    ),
    "black": ("would reformat src/a.py\nwould reformat src/b.py\n", ["src/a.py", "src/b.py"]),
    "twice in a file": ("a.py:1: error: No  [misc]\na.py:7: error: No  [misc]\n", ["a.py", "a.py"]),
}
TESTS = {
    "pytest": pytest_output(("test_a", "AssertionError: assert {got} > 0.9")),
    "pytest, short": """\
=== FAILURES ===
___ TestA.test_a ___
t.py:8: in test_a
    assert accuracy > 0.9
E   assert {got} > 0.9
--- Captured stdout call ---
ValueError: only printed
=== short test summary info ===
FAILED t.py::TestA::test_a - as...
1 failed in 0.03s
""",
    "pytest, long": """\
=== FAILURES ===
___ test_a ___

model = <Model at 0x7f01>

    def test_a(model):
        for seed in SEEDS:

            accuracy = model.fit(seed)
>       assert accuracy > limit(
            model,
        )
E       assert {got} > 0.9

t.py:8: AssertionError
=== short test summary info ===
FAILED t.py::test_a - as...
1 failed in 0.03s
""",
    "pytest, summary only": "FAILED t.py::test_a - assert {got} > 0.9\n1 failed in 0.03s\n",
    "pytest, one line": """\
=== FAILURES ===
/w/t.py:8: assert {got} > 0.9
=== short test summary info ===
FAILED t.py::test_a - assert {got} > 0.9
1 failed in 0.03s
""",
    "pytest, an exception group": """\
=== FAILURES ===
___ test_a ___
  + Exception Group Traceback (most recent call last):
  |   File "/w/t.py", line 7, in test_a
  |     run_tasks()
  | ExceptionGroup: tasks (1 sub-exception)
  +-+---------------- 1 ----------------
    | AssertionError: {got} > 0.9
    +------------------------------------
=== short test summary info ===
FAILED t.py::test_a - Assert...
1 failed in 0.03s
""",
    "node": """\
TAP version 13
not ok 1 - learns
  ---
  error: |-
    The accuracy is too low:

    {got} <= 0.9
  stack: |-
    TestContext.<anonymous> (/w/a.test.js:5:16)
  ...
""",
    "unittest": f"""\
{RULE}
FAIL: test_a (t.A.test_a)
{"-" * 70}
Traceback (most recent call last):
  File "/w/t.py", line 5, in test_a
    self.assertGreater(accuracy, 0.9)
AssertionError: {{got}} not greater than 0.9

{"-" * 70}
Ran 2 tests in 0.001s

FAILED (failures=1)
""",
    "gtest": """\
[ RUN      ] Model.Learns
model_test.cc:12: Failure
Expected: (accuracy) > (0.9), actual: {got} vs 0.9
[  FAILED  ] Model.Learns (3 ms)
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Model.Learns

 1 FAILED TEST
""",
    "go": "--- FAIL: TestLearns (0.00s)\n    model_test.go:12: accuracy {got}, want 0.9\nFAIL\n",
}
