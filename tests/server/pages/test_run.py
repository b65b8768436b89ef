from firstfault.core.links import run_path
from tests.support.incidents import finding
from tests.support.pages import served_pages


def test_a_job_names_what_was_not_read_as_the_comment_does(tmp_path):
    with served_pages(tmp_path) as pages:
        failed = pages.duty.verdict("unit", finding("ValueError: no"), unread=("junit-<b>", "log"))
        pages.write(failed)
        assert "could be missing: junit-&lt;b&gt;, log." in pages.get(run_path(failed.job.run)).text
