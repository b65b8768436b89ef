import random

import pytest

from firstfault.core.events.verdicts import Verdict
from firstfault.streams.diagnose.failures import messages
from tests.support.failure_outputs import DIAGNOSTICS, TESTS
from tests.support.runners import Command, diagnosis_rig, make_job
from tests.support.tool_outputs import legacy_errors, mypy_output, pytest_output


def read(output, status=1, cuts=()):
    rig = diagnosis_rig()
    command, lines = Command(rig, make_job()), output.splitlines(keepends=True)
    for first, end in zip([0, *cuts], [*cuts, len(lines)], strict=True):
        command.print("".join(lines[first:end]))
    command.exit(status)
    return rig.last(Verdict).failures


def of_kind(failures, kind):
    return [member for member in failures.members if member.kind == kind]


@pytest.mark.parametrize(("output", "files"), DIAGNOSTICS.values(), ids=DIAGNOSTICS)
def test_each_diagnostic_is_a_member_of_its_own(output, files):
    failures = read(output)
    assert [member.subject for member in of_kind(failures, "diagnostic")] == files
    assert len({member.id for member in failures.members}) == len(files)
    assert failures.whole


@pytest.mark.parametrize("output", TESTS.values(), ids=TESTS)
def test_a_failed_test_has_its_error_and_its_values(output):
    near, far = (of_kind(read(output.replace("{got}", str(got))), "test") for got in (0.8991, 0.0312))
    assert not of_kind(read(output), "diagnostic")
    assert [test.error for test in near] == [test.error for test in far] != [""]
    assert (0.8991 in near[0].values, 0.0312 in far[0].values) == (True, True)
    assert of_kind(read(output.replace("{got}", "None")), "test")[0].error != near[0].error


@pytest.mark.parametrize("name", ["pytest, long", "pytest, short", "pytest, an exception group", "unittest"])
def test_a_launcher_s_prefix_changes_no_error(name):
    output = TESTS[name].replace("0.9\n", "0.9\n  expected\n\n  (1, 2)\n")
    prefixed = "".join(f"[rank0]: {line}" for line in output.splitlines(keepends=True))
    assert of_kind(read(output), "test")[0].id == of_kind(read(prefixed), "test")[0].id


def test_every_line_of_a_long_message_counts():
    output = TESTS["unittest"].replace("0.9\n", "0.9\n" + "  same\n" * 50 + "  left\n" + "  same\n" * 50)
    assert read(output).members[0].id != read(output.replace("left", "right")).members[0].id


def test_the_code_that_pytest_lists_is_not_hashed(monkeypatch):
    hashed, steady = [], messages.steady
    monkeypatch.setattr(messages, "steady", lambda line: hashed.append(line) or steady(line))
    read(TESTS["pytest, long"].replace("model.fit", "never.cached").replace("{got}", "0.7777"))
    assert any("0.7777" in line for line in hashed)
    assert not any("never.cached" in line for line in hashed)


def test_addresses_folders_and_ports_are_no_part_of_an_error():
    error = "OSError: <Loader at {}> cannot read /tmp/pytest-of-ci/pytest-{}/shard.bin from localhost:{}"
    one, other = (error.format(*varying) for varying in (("0x7f01", 1, 40123), ("0x55ab", 27, 35001)))
    assert (
        read(pytest_output(("test_a", one))).members[0].id
        == read(pytest_output(("test_a", other))).members[0].id
    )


@pytest.mark.parametrize(
    "pair",
    [
        ("no answer after 5.02s", "no answer after 5.61s"),
        ("no reply from http://db:41233/x", "no reply from http://db:35001/x"),
        ("<Mock id='140234567890123'>", "<Mock id='139934567891155'>"),
        ("/tmp/ckpt_a1b2c3d4 is empty", "/tmp/ckpt_zz9x_k3q is empty"),
        ("real 0m3.12s", "real 1m13.1s"),
    ],
)
def test_nor_are_waits_and_made_up_names(pair):
    assert len({read(pytest_output(("test_a", f"OSError: {error}"))).members[0].id for error in pair}) == 1


def test_the_same_error_at_another_assertion_is_another():
    output = pytest_output(("test_a", "assert False"))
    assert read(output).members[0].id != read(output.replace("check()", "verify()")).members[0].id


def test_the_same_error_from_another_line_of_the_test_is_another():
    output = TESTS["pytest, short"].replace("t.py:8:", "t.py:3: in test_a\n    check(fp32)\nt.py:8:")
    assert read(output).members[0].id != read(output.replace("fp32", "bf16")).members[0].id


@pytest.mark.parametrize(("error", "count"), [("CalledProcessError: train.py", 2), ("assert 1 > 2", 1)])
def test_what_a_test_printed_is_part_of_its_error_if_it_only_says_that_a_process_failed(error, count):
    output = TESTS["pytest, short"].replace("assert {got} > 0.9", error)
    assert (
        len({read(output.replace("ValueError", name)).members[0].id for name in ("OSError", "KeyError")})
        == count
    )


def test_the_error_of_a_retried_test_is_kept_where_it_is_printed():
    failures = read(
        """\
=== rerun test summary info ===
RERUN t.py::test_a
t.py:8: in test_a
    assert accuracy > 0.9
E   assert 0.8991 > 0.9
PASSED t.py::test_a
1 passed, 1 rerun in 0.03s
""",
        status=0,
    )
    assert [(m.kind, m.subject, m.values[-2:]) for m in failures.members] == [
        ("retried", "t.py::test_a", (0.8991, 0.9))
    ]


def test_what_follows_the_runner_and_the_status_are_members():
    failures = read(pytest_output(("test_a", "assert 0"), after="+ ./export.sh\nit differs\n"), status=3)
    assert [member.text for member in of_kind(failures, "output")] == ["+ ./export.sh", "it differs"]
    assert [member.subject for member in of_kind(failures, "status")] == ["3"]


def test_a_table_of_coverage_is_no_failed_test():
    table = "=== tests coverage ===\n___ coverage: platform linux ___\n\nName  Stmts\nt.py  3\n=== short"
    failures = read(TESTS["pytest, long"].replace("=== short", table))
    assert [member.subject for member in failures.members] == ["t.py::test_a"]


def test_a_runner_that_stops_early_says_so():
    output = pytest_output(("test_a", "assert 0")).replace(
        "\n======== 1", "\n!!! stopping after 1 failures !!!\n= 1"
    )
    assert len(of_kind(read(output), "stop")) == 1


@pytest.mark.parametrize(
    "output",
    [
        "FAILED t.py::test_a - AssertionErr...\n1 failed in 0.03s\n",
        "FAILED t.py::test_a - assert 0\n2 failed in 0.03s\n",
        pytest_output(("test_a", "assert 0"), after="".join(f"note {chr(0x4E00 + n)}\n" for n in range(300))),
    ],
    ids=["an error cut short", "a test that is only counted", "too much output afterwards"],
)
def test_a_set_that_was_not_read_whole_says_so(output):
    assert not read(output).whole


def test_members_that_find_no_room_leave_their_count_and_a_digest():
    errors = legacy_errors(12_100)
    (one,), (same,) = (read(mypy_output(*listed)).members for listed in (errors, errors[::-1]))
    assert (one.count, one.id) == (12_100, same.id)
    assert read(mypy_output(*errors[1:], legacy_errors(12_101)[-1])).members[0].id != one.id


def test_chunk_boundaries_change_nothing():
    outputs = [output for output, _ in DIAGNOSTICS.values()] + [
        text.replace("{got}", "1") for text in TESTS.values()
    ]
    output, shuffled = "".join(outputs), random.Random(1)
    count = output.count("\n")

    def members(cuts):
        return [(member.id, member.lines) for member in read(output, cuts=cuts).members]

    for cuts in (range(1, count), *(sorted(shuffled.sample(range(1, count), 20)) for _ in range(3))):
        assert members(cuts) == members(())
