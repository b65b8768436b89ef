"""What each runner prints, in its versions' different forms, and the ids to be read from it."""

RULE = "=" * 70
LONG = "TestCheckpointLoader.test_refuses_a_shard_that_another_rank_has_written[bf16-two ranks]"

SAMPLES = {
    "pytest, headings only": (
        f"""\
=========== ERRORS ===========
____ ERROR at teardown of test_load ____
=========== FAILURES ===========
____ test_load ____
_ _ _ _ _ _ _ _
==== the program's own banner ====
____ test_load ____
 {LONG}
=========== XFAILURES ===========
____ test_known_bug ____
=== 1 warning, 3 failed in 1.20 seconds ===
____ summary ____
""",
        ["test_load", "test_load (2)", LONG],
    ),
    "pytest with xdist and reruns": (
        """\
[gw0] [ 50%] RERUN tests/test_a.py::test_flaky
[gw0] [ 50%] PASSED tests/test_a.py::test_flaky
[gw1] [100%] FAILED tests/test_a.py::TestA::test_sum[1 - 2]
=========== FAILURES ===========
____ TestA.test_sum[1 - 2] ____
ERROR    root:a.py:3 logged
=== 1 failed, 1 passed, 1 rerun in 0.1s ===
""",
        ["tests/test_a.py::TestA::test_sum[1 - 2]"],
    ),
    "pytest, the last failed run again": (
        """\
FAILED t.py::test_a - no
FAILED t.py::test_b - no
run-last-failure: rerun previous 2 failures
FAILED t.py::test_b - no
""",
        ["t.py::test_b"],
    ),
    "pytest in a Docker build": ("#9 4.21 FAILED t.py::test_a - assert [1] == [2]\n", ["t.py::test_a"]),
    "unittest on two ranks": (
        f"test_a (m.T.test_a) ... FAIL\n{RULE}\nFAIL: test_a (m.T.test_a)\n" * 2,
        ["test_a (m.T.test_a)"],
    ),
    "nose": (
        f"{RULE}\nERROR: Failure: ImportError (no x)\n" * 2 + f"{RULE}\nFAIL: pkg.test_m.test_a\n",
        ["Failure: ImportError (no x)", "Failure: ImportError (no x) (2)", "pkg.test_m.test_a"],
    ),
    "ctest, with a retry": (
        """\
1/5 Test #1: test_conv ........***Failed    0.51 sec
[  FAILED  ] Conv.Forward (3 ms)
2/5 Test #2: test_pool ........***Exception: SegFault  0.10 sec
3/5 Test #3: test_skip ........***Skipped   0.00 sec
4/5 Test #4: test_off .........***Not Run (Disabled)   0.00 sec
5/5 Test #5: test_abort .......Subprocess aborted***Exception:   0.10 sec
The following tests FAILED:
\t  1 - test_conv (Failed)
\t  2 - test_pool (SEGFAULT)                  gpu
\t  6 - test_slow (Timeout)
Errors while running CTest
1/1 Test #1: test_conv ........   Passed    0.40 sec
""",
        ["test_pool", "test_abort", "test_slow"],
    ),
    "GoogleTest": (
        """\
3: [  FAILED  ] Sizes/Gemm.Runs/2, where GetParam() = 64 (0 ms)
[  FAILED  ] 2 tests, listed below:
[  FAILED  ] Sizes/Gemm.Runs/2, where GetParam() = 64
[  FAILED  ] Tensor.Copy
""",
        ["Sizes/Gemm.Runs/2", "Tensor.Copy"],
    ),
    "Go": (
        """\
--- FAIL: TestParse (0.00s)
    --- FAIL: TestParse/empty_input (0.00s)
--- FAIL: TestDial (1.00s)
FAIL\texample.com/app\t1.1s
PASS app.TestDial (re-run 1) (0.10s)
=== FAIL: app TestDial (1.00s)
""",
        ["TestParse", "TestParse/empty_input"],
    ),
    "cargo test": (
        """\
test a::panics - should panic ... FAILED
test src/lib.rs - add (line 3) ... FAILED
failures:

failures:
    a::panics
    a::quiet

test result: FAILED. 1 passed; 3 failed
""",
        ["a::panics", "src/lib.rs - add (line 3)", "a::quiet"],
    ),
    "nextest": (
        """\
  TRY 1 FAIL [   0.010s] app net::flaky
test net::flaky ... FAILED
  TRY 2 PASS [   0.010s] app net::flaky
        FAIL [   0.004s] ( 2/30) app::cli parses
     SIGSEGV [   0.100s] app ffi::crashes
""",
        ["app::cli parses", "app ffi::crashes"],
    ),
    "Surefire 2.4, lists only": (
        """\
Tests run: 3, Failures: 1, Errors: 1, Skipped: 0, Time elapsed: 0.1 sec <<< FAILURE!
Failed tests:   adds(com.example.SumTest): expected:<1> but was:<2>

Tests in error:
  reads[0](com.example.IoTest)

Tests run: 3, Failures: 1, Errors: 1, Skipped: 0
""",
        ["adds(com.example.SumTest)", "reads[0](com.example.IoTest)"],
    ),
    "Surefire 2.22": (
        """\
[ERROR] Tests run: 2, Failures: 2, Errors: 0, Skipped: 0, Time elapsed: 0.1 s <<< FAILURE! - in a.SumTest
[ERROR] adds  Time elapsed: 0.01 s  <<< FAILURE!
[ERROR] rounds(a.SumTest)  Time elapsed: 0.01 s  <<< ERROR!
[ERROR] Failures:
[ERROR]   SumTest.setUp:12 no
[ERROR] Tests run: 2, Failures: 2, Errors: 0, Skipped: 0
""",
        ["a.SumTest.adds", "rounds(a.SumTest)"],
    ),
    "Failsafe 3, with a flake": (
        """\
[ERROR] a.ShopIT.buys -- Time elapsed: 1.2 s <<< FAILURE!
[ERROR] a.ShopIT.sells -- Time elapsed: 1.2 s <<< ERROR!
[ERROR] Failures:
[ERROR] a.ShopIT.buys
[ERROR]   Run 1: ShopIT.buys:9 no
[WARNING] Flakes:
[WARNING] a.ShopIT.sells
[ERROR]   Run 1: ShopIT.sells:20 » IllegalState
[INFO]   Run 2: PASS
[ERROR] Tests run: 2, Failures: 1, Errors: 0, Skipped: 0, Flakes: 1
""",
        ["a.ShopIT.buys"],
    ),
    "Surefire, an excerpt": (
        "[ERROR] Errors: \n[ERROR]   SumTest>Base.adds:12->check:3 » NullPointer\n[ERROR] Tests run: 1\n",
        ["SumTest.adds"],
    ),
    "Gradle": (
        """\
> Task :app:test
a.SumTest > adds() FAILED
a.SumTest > flaky() FAILED
a.SumTest > flaky() PASSED
a.SumTest > adds() FAILED
> Task :app:test FAILED
> Task :app:testOnJava8
a.SumTest > adds() PASSED
Suite > Unit > a.RowsTest.fits FAILED
Suite > Unit > a.RowsTest.fits PASSED
Suite > Unit > a.RowsTest.fits FAILED
BUILD FAILED in 3s
""",
        ["a.SumTest > adds()", "Suite > Unit > a.RowsTest.fits", "Suite > Unit > a.RowsTest.fits (2)"],
    ),
    "Ant": ("    [junit] Testcase: adds(a.SumTest):\tCaused an ERROR\n", ["adds(a.SumTest)"]),
    "TestNG": (
        'FAILED: adds("a", 1)\n        Adds things\njava.lang.AssertionError: no\nPASSED: rounds\n',
        ['adds("a", 1)'],
    ),
    "sbt": (
        """\
[info] StackSpec:
[info] - should pop *** FAILED *** (3 milliseconds)
[error] Test a.QueueTest.polls failed: expected 1, took 0.1 sec
==> X a.HeapSuite.sorts a list  0.01s munit.FailException: no
[error] Failed tests:
[error] \ta.StackSpec
""",
        ["StackSpec: should pop", "a.QueueTest.polls", "a.HeapSuite.sorts a list"],
    ),
    "sbt, suites only": (
        "[error] Failed tests:\n[error] \ta.StackSpec\n[error] (test) no\n",
        ["a.StackSpec"],
    ),
    "Jest": (
        """\
FAIL web src/sum.test.ts (5.1 s)
  ● Console
  ● sum › adds
FAIL src/broken.test.js
  ● Test suite failed to run
Summary of all failing tests
FAIL web src/sum.test.ts (5.1 s)
  ● sum › adds
""",
        ["sum › adds", "src/broken.test.js"],
    ),
    "Vitest": (
        " FAIL  |unit| a.test.ts > sum > adds\n FAIL  b.test.ts [ b.test.ts ]\n",
        ["a.test.ts > sum > adds", "b.test.ts"],
    ),
    "Mocha": (
        """\
    1) adds
  2 failing

  1) sum
       of two
         adds:
     Error: try
  1) this first

  2) sum rounds:
     Error: no
""",
        ["sum of two adds", "sum rounds"],
    ),
    "TAP": (
        "TAP version 13\nnot ok 1 - is equal\nnot ok 2 later # TODO\nnot ok 3 is equal\nnot ok 4\n",
        ["is equal", "is equal (2)", "not ok 4"],
    ),
    "RSpec": (
        "rspec ./spec/a_spec.rb:12 # A adds\nrspec './spec/a_spec.rb[1:2]' # A rounds\n",
        ["./spec/a_spec.rb:12", "./spec/a_spec.rb[1:2]"],
    ),
    "minitest": (
        """\
  1) Failure:
SumTest#test_adds [test/sum_test.rb:5]:
Error:
Stack::when empty#test_0001_pops nil:
 FAIL SumTest#test_adds (0.01s)
Error: test_reads(IoTest): Errno::ENOENT
""",
        ["SumTest#test_adds", "Stack::when empty#test_0001_pops nil", "test_reads(IoTest)"],
    ),
    "PHPUnit": (
        """\
There were 2 failures:

1) App\\SumTest::testAdds with data set #1 (1, 2)
2) App\\SumTest::testAdds with data set "big (very)" (9, 9)
There was 1 risky test:

1) App\\SumTest::testNothing
""",
        ["App\\SumTest::testAdds with data set #1", 'App\\SumTest::testAdds with data set "big (very)"'],
    ),
    "TeamCity": (
        """\
##teamcity[testRetrySupport enabled='true']
##teamcity[testFailed message='name=|'x|'' name='adds|[1|] |0x00e9']
##teamcity[testFailed name='flaky']
##teamcity[testStarted name='flaky']
""",
        ["adds[1] é"],
    ),
    "a command that is run again": (
        '--- FAIL: TestA (0s)\nThe command "go test" failed. Retrying, 2 of 3.\n--- FAIL: TestB (0s)\n',
        ["TestB"],
    ),
    "no tests at all": (
        """\
ERROR: pip's dependency resolver has a complaint
ERROR app::server - lost the connection
FAILED: all
cd build && make
FAILED: src/a.o
> Task :compileJava FAILED
  ● a bullet in some tool's output
  1) First, install it:
____ a banner ____
Error:
something else:
""",
        [],
    ),
}
