import pytest

from firstfault.core.errors import InputError
from firstfault.core.identity import Repo
from firstfault.core.settings.oncall import route_for
from firstfault.core.settings.root import parse_settings
from tests.support.pager_pages import ROTATION

WHOLE = f"""
people = [
    {{ name = "oncall-a", ids = {{ chat = "U1", mail = "a@example.org" }} }},
    {{ name = "oncall-b", ids = {{ mail = "b@example.org" }} }},
    {{ name = "oncall-c", ids = {{ mail = "c@example.org" }} }},
]
{ROTATION}
overrides = [{{ person = "oncall-b", start = 2026-09-05T10:00:00, end = 2026-09-06T10:00:00 }}]
[[channels]]
name = "chat"
type = "slack"
url_env = "SLACK_URL"
[[channels]]
name = "mail"
type = "email"
host = "127.0.0.1"
sender = "ci@example.org"
[[routes]]
repos = ["Acme/*", "git.example:team/app"]
workflows = ["nightly [gpu]"]
branches = ["release/*"]
categories = ["hang"]
rotation = "ci"
severity = "critical"
channels = ["chat", "mail"]
[[routes]]
branches = ["main"]
rotation = "ci"
channels = ["chat"]
"""


@pytest.mark.parametrize(
    ("change", "severity"),
    [
        ({}, "critical"),
        ({"repo": Repo("team/app", "Git.Example")}, "critical"),
        ({"repo": Repo("acme/trainer", "git.example")}, None),
        ({"workflow": "nightly g"}, None),
        ({"category": "lint"}, None),
        ({"branch": "main"}, "error"),
    ],
)
def test_the_first_route_that_matches_in_every_way_is_chosen(change, severity):
    incident = {
        "repo": Repo("acme/x"),
        "workflow": "nightly [gpu]",
        "branch": "release/2",
        "category": "hang",
    }
    route = route_for(parse_settings(WHOLE, "f").routes, **incident | change)
    assert (route and route.severity) == severity


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Asia/Shanghai", "Asia", "'Asia' is not a time zone"),
        ('"1d"', '"0d"', "shift must be"),
        ('"1d"', '"5m"\nholidays = [2026-10-01]', '"1h" or more'),
        ("end = 2026-09-06", "end = 2026-09-05", "must end after"),
        ('person = "oncall-b"', 'person = "oncall-x"', "rotation 'ci' names 'oncall-x', which is not in"),
        ('name = "oncall-c"', 'name = "oncall-b"', "two people are named 'oncall-b'"),
        ('name = "mail"', 'name = "chat"', "two channels are named 'chat'"),
        ('chat = "U1"', 'slack = "U1"', "person 'oncall-a' names 'slack'"),
        ('"U1"', '"@U1"', "no @ or markup"),
        ('"a@example.org"', '"a@example.org\\nBcc: x"', "not an e-mail address"),
        ('mail = "c@example.org"', "", "route 1 e-mails 'oncall-c'"),
        ('["chat"]', '["pager"]', "route 2 names 'pager'"),
        ('rotation = "ci"', 'rotation = "gpu"', "route 1 names 'gpu'"),
        ('"slack"', '"irc"', "'irc'"),
        ("url_env", "url", "unknown key `url`"),
        ("sender =", 'user = "ci"\nsender =', "go together"),
        ("sender =", 'user = "ci"\npassword_env = "P"\nsecurity = "none"\nsender =', "in the clear"),
    ],
)
def test_a_mistake_is_named(old, new, cause):
    with pytest.raises(InputError) as raised:
        parse_settings(WHOLE.replace(old, new), "f")
    assert cause in str(raised.value)


def test_a_secret_pasted_in_place_of_its_variable_is_not_repeated():
    with pytest.raises(InputError, match="name of an environment variable") as raised:
        parse_settings(WHOLE.replace("SLACK_URL", "https://chat.example/t0ken"), "f")
    assert "t0ken" not in str(raised.value)
