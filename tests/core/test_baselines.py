import random

import msgspec
import pytest

from firstfault.core.baselines import (
    MAX_BASELINE_STEPS,
    Baseline,
    baseline_key,
    earlier_versions,
    pack_losses,
)
from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from tests.support.losses import LOSSES, REPO, LossStream, series


def test_export_repeats_the_imported_file_byte_for_byte():
    imported = Series(steps=(10,), values=(2.5,), text=b"# sft\r\n10  2.50000000")
    assert pack_losses(imported).export() == imported.text
    assert pack_losses(series({9: 0.1 + 0.2, 10: 1e-05})).export() == b"9 0.30000000000000004\n10 1e-05\n"


def test_the_longest_baseline_fits_a_row_at_full_precision():
    generator = random.Random(1)
    longest = series({step * 7: generator.random() for step in range(MAX_BASELINE_STEPS)})
    row = Baseline(branch="main", case="sft", hardware="A100", version=1, losses=pack_losses(longest))
    assert len(msgspec.msgpack.encode(row)) < 256 * 1024
    assert row.losses.series() == longest
    with pytest.raises(InputError, match="keep fewer steps"):
        pack_losses(msgspec.structs.replace(longest, text=generator.randbytes(100_000)))
    with pytest.raises(InputError, match="1 to 20,000 steps"):
        pack_losses(series(dict.fromkeys(range(MAX_BASELINE_STEPS + 1), 1.0)))


def test_only_recent_versions_are_looked_up():
    stream = LossStream()
    for version in range(1, 15):
        stream.store(LOSSES, version=version)
    key = baseline_key(REPO, "develop", "sft", "A100")
    assert [row.version for row in earlier_versions(stream.facts, key, 14)] == list(range(13, 3, -1))
