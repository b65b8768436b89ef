import logging

import pytest

import metrics


@pytest.fixture
def labels():
    return [1, 2, 3, 4]


def test_accuracy(labels):
    assert metrics.accuracy([1, 2, 3, 0], labels) == 0.75


def test_unequal_lengths_raise_an_error(labels):
    with pytest.raises(ValueError) as caught:
        metrics.accuracy([1], labels)
    logging.error("rejected a batch", exc_info=caught.value)


@pytest.mark.parametrize("size", range(1, 25))
def test_softmax(size):
    assert sum(metrics.softmax([900.0] * size)) == pytest.approx(1)


def test_warmup():
    assert [metrics.warmup(step) for step in (0, 5, 20)] == [0, 0.5, 1]


def test_describe():
    assert metrics.describe("f1", 0.5) == {"name": "f1", "value": "0.50"}


@pytest.mark.xfail(reason="ZeroDivisionError on an empty batch")
def test_empty_batch():
    assert metrics.accuracy([], []) == 0
