"""Short outputs of test runners, checkers and compilers, in their own formats."""


def pytest_output(*failures, after=""):
    """Each failure is a test's name and the lines of its error."""
    lines = ["=" * 20 + " test session starts " + "=" * 20, "tests/test_all.py ..F. [100%]", ""]
    lines += ["=" * 20 + " FAILURES " + "=" * 20] * bool(failures)
    for name, *error in failures:
        lines += [f"________ {name} ________", "", f"    def {name.partition('[')[0]}():", ">       check()"]
        lines += [*(f"E       {line}" for line in error), "", "src/checks.py:12: AssertionError"]
    lines += ["=" * 20 + " short test summary info " + "=" * 20] * bool(failures)
    lines += [f"FAILED tests/test_all.py::{name} - {error[:9]}..." for name, error, *_ in failures]
    failed = f"{len(failures)} failed, " * bool(failures)
    return "\n".join([*lines, f"======== {failed}40 passed in 3.21s ========", after])


def type_error(file, line=10, name="lr"):
    return f'{file}:{line}: error: Name "{name}" is not defined  [name-defined]'


def mypy_output(*errors):
    return "\n".join([*errors, f"Found {len(errors)} errors in 9 files (checked 80 source files)", ""])


def legacy_errors(count, line=10):
    return [type_error(f"src/legacy/io{n}.py", line) for n in range(count)]
