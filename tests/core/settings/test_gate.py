import pytest

from firstfault.core.errors import InputError
from firstfault.core.settings.root import parse_settings
from tests.support.gates import policy


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (policy() + policy().replace("example/models", "github.com:Example/Models"), "two gates are for"),
        (policy().replace("example/models", "example/*"), "owner/name"),
        (policy().replace('"reviewer-a"', '"example/team"'), "written as @org/team"),
        (policy().replace('"reviewer-a"', '"@example/team"'), "read from GitHub"),
        (policy().replace('"reviewer-a"', '"@other/team"'), "only teams of example"),
        (policy().replace('"admin-a"', '"@example/team"'), "one person's login"),
        (policy().replace('"quality"', '"training"'), "two groups are named 'training'"),
        (policy().replace('paths = [".github/"]', ""), "never needed"),
        (policy(cases="[]"), "cases"),
        (
            '[[gates]]\nrepo = "a/b"\ngroups = []\nexpect = [{cases = ["x"], hardware = "y"}]',
            "approves losses",
        ),
    ],
)
def test_a_policy_that_would_mislead_is_refused(toml, cause):
    with pytest.raises(InputError, match=cause):
        parse_settings(toml, "firstfault.toml")
