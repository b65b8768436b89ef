from firstfault.producers.agent.pace import ENOUGH_BYTES, Pace

LINE = [b"step 7 | loss 2.5 | the default optimizer\n"]


def sendings(texts):
    """One text every tenth of a second. Return the tenths at which something goes out."""
    pace = Pace()
    return [tenth for tenth, text in enumerate(texts) if pace.is_due(text, tenth / 10)]


def test_chatter_goes_out_once_a_second():
    assert sendings([LINE] * 25) == [0, 10, 20]


def test_the_last_line_goes_out_although_nothing_follows():
    assert sendings([LINE, LINE, *[[]] * 30]) == [0, 10]


def test_a_line_after_a_quiet_spell_does_not_wait():
    assert sendings([LINE, *[[]] * 12, LINE]) == [0, 13]


def test_an_error_overtakes_the_chatter():
    assert sendings([LINE, [b"Key", b"Error: 1\n"], *[LINE] * 11]) == [0, 2, 12]


def test_a_flood_is_not_held_back():
    assert sendings([[b"x" * ENOUGH_BYTES]] * 3) == [0, 1, 2]
