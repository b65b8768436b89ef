import pytest

from firstfault.streams.diagnose.failures.values import is_like


@pytest.mark.parametrize(
    ("seen", "values", "expected"),
    [
        ([(0.8991, 0.9)], (0.8975, 0.9), True),
        ([(0.8991, 0.9)], (0.85, 0.9), False),
        ([(0.8991, 0.9)], (0.0312, 0.9), False),
        ([(1.00002, 1.0, 1e-5)], (1.00003, 1.0, 1e-5), True),
        ([(1.00002, 1.0, 1e-5)], (1.004, 1.0, 1e-5), False),
        ([(1.2e-5, 1e-5)], (1.5e-5, 1e-5), True),
        ([(1.2e-5, 1e-5)], (3e-3, 1e-5), False),
        ([(50, 100)], (0, 100), False),
        ([(-1.01, -1)], (-1.02, -1), True),
        ([(0.899, 0.9), (0.85, 0.9)], (0.87, 0.9), True),
        ([(3, 4)] * 3, (2, 4), False),
        ([(0.8991,)], (0.8975,), True),
        ([(0.8991,)], (0.5,), False),
        ([(503, 200)], (500, 200), False),
        ([(500, 200), (504, 200)], (502, 200), True),
        ([(32, 64, 4096)], (48, 64, 4096), False),
        ([(137,)], (139,), False),
        ([(99, 100)], (98, 100), True),
        ([(99, 100)], (101, 100), False),
        ([(5003,)], (5011,), True),
        ([(1, 32, 1.1e-4, 1e-4)], (2, 32, 1.2e-4, 1e-4), True),
        ([()], (), True),
        ([], (), False),
    ],
)
def test_values_are_like_those_that_missed_by_about_as_much(seen, values, expected):
    assert is_like(values, seen) is expected
