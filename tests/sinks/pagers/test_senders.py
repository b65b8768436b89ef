import pytest

from firstfault.core.errors import InputError, Refused
from firstfault.core.events.effects import Withheld
from firstfault.core.events.pages import Page
from firstfault.core.settings.root import parse_settings
from firstfault.sinks.pagers.senders import page_senders
from tests.support.pager_pages import page
from tests.support.pager_servers import Slack, WeCom


def sender(toml, environ):
    return page_senders(parse_settings(toml, "firstfault.toml"), environ)[Page]


def test_a_page_goes_to_the_channel_that_it_names(paging_service):
    slack, wecom = paging_service(Slack), paging_service(WeCom)
    send = sender(slack.toml() + wecom.toml(), slack.environ() | wecom.environ())
    send(page(channel="wecom"), "")
    assert (len(slack.accepted), len(wecom.accepted)) == (0, 1)
    with pytest.raises(Refused, match="'gone' is not in"):
        send(page(channel="gone"), "")


def test_a_missing_secret_is_noticed_at_the_start(paging_service):
    with pytest.raises(InputError, match="'slack' names the environment variable slack_URL"):
        sender(paging_service(Slack).toml(), {})


@pytest.mark.parametrize(
    ("switch", "reason"),
    [("[paging]\nenabled = false", "paging.enabled is off"), ("[github]\nshadow = true", "shadow is on")],
)
def test_pages_that_are_off_are_withheld_and_need_no_secret(paging_service, switch, reason):
    with pytest.raises(Withheld, match=reason):
        sender(paging_service(Slack).toml() + switch, {})(page(channel="slack"), "")
