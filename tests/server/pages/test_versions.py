"""What else changed, on a run's page and an incident's."""

from firstfault.core.links import incident_path, run_path
from firstfault.core.versions import VersionChange, VersionChanges
from tests.support.commands import eventually
from tests.support.incidents import finding
from tests.support.pages import served_pages


def test_both_pages_show_the_changes_as_text(tmp_path):
    changes = VersionChanges((VersionChange("<b>torch", "2.9", "3.0"),), 3, "https://ci.example/pass")
    with served_pages(tmp_path) as pages:
        passed = pages.duty.verdict("unit")
        failed = pages.duty.verdict("unit", finding("ValueError: no"), version_changes=changes)
        pages.write(failed)
        pages.host.publish([passed, failed])
        incident = eventually(lambda: pages.incident_of("unit"), "the incident")
        run_page = pages.get(run_path(failed.job.run)).text
        assert "<code>&lt;b&gt;torch 2.9 → 3.0</code>, and 2 more" in run_page
        assert 'href="https://ci.example/pass"' in run_page
        assert "&lt;b&gt;torch 2.9 → 3.0 (+2)" in pages.get(incident_path(incident.repo, incident.id)).text
