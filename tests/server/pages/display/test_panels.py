import pytest

from firstfault.dashboards.boards.on_call import ON_CALL
from firstfault.dashboards.panel import Kind, Panel
from firstfault.server.pages.display.panels import draw
from firstfault.server.pages.display.selection import Selection


@pytest.mark.parametrize(
    ("status", "text", "tone"),
    [("reopened", "reopened", "bad"), ("success", "passed", "good"), ("non finite", "not finite", "bad")],
)
def test_a_state_is_a_badge_in_the_words_of_the_other_pages(status, text, tone):
    panel = Panel("Incidents", Kind.TABLE, "SELECT status AS Status", "About it.", "Nothing is open.")
    selection = Selection.of(ON_CALL, "30d", None, lambda _: [], now=1e9)
    drawn = draw(panel, selection, lambda _: (["Status"], [(status,)]))
    ((cell,),) = drawn.table.rows
    assert (cell.text, cell.tone) == (text, tone)
