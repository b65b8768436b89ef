import pytest

from firstfault.core.errors import Refused, Unavailable
from tests.support.pager_pages import page, pager
from tests.support.pager_real import PASSWORD

ADDRESS = "oncall-a@example.org"


def mailer(toml, password=PASSWORD, address=ADDRESS):
    return pager(toml, {"MAIL_PASSWORD": password}, address)


@pytest.mark.parametrize("security", ["none", "starttls", "tls"])
def test_a_page_and_its_end_arrive_in_one_thread(mail_server, security):
    server = mail_server(security)
    for action in ("trigger", "resolve"):
        mailer(server.toml()).send(page(action, title="主干坏了", text="one\n.\ntwo"))
    opened, resolved = server.messages
    assert server.recipients == [ADDRESS, ADDRESS]
    assert (opened["Subject"], resolved["Subject"]) == (
        "[firstfault critical] 主干坏了",
        "[firstfault resolved] 主干坏了",
    )
    assert opened["References"] == resolved["References"]
    assert opened["Message-ID"] != resolved["Message-ID"]
    assert {"one", ".", "two", "│ ValueError: no"} <= set(opened.get_content().splitlines())


@pytest.mark.parametrize(
    "title", ["x\r\nBcc: b@example.org", "=?utf-8?q?x=0D=0ABcc:_b@example.org?=", "x\u2028Bcc: b"]
)
def test_a_title_adds_no_header(mail_server, title):
    server = mail_server("none")
    mailer(server.toml()).send(page(title=title))
    (message,) = server.messages
    assert "Bcc" in message["Subject"]
    assert "\n" not in message["Subject"]
    assert (message["Bcc"], server.recipients) == (None, [ADDRESS])


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_an_untrusted_server_gets_nothing(mail_server, security, monkeypatch):
    server = mail_server(security)
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Unavailable, match="certificate"):
        mailer(server.toml()).send(page())
    assert not server.messages


def test_starttls_is_never_skipped(mail_server):
    server = mail_server("none")
    with pytest.raises(Refused, match="STARTTLS"):
        mailer(server.toml().replace('"none"', '"starttls"')).send(page())
    assert not server.messages


def test_failures_are_told_apart(mail_server):
    server = mail_server("starttls")
    server.faults = ["451 greylisted", "550 no such user"]
    with pytest.raises(Unavailable, match="451 greylisted"):
        mailer(server.toml()).send(page())
    with pytest.raises(Refused, match="550 no such user"):
        mailer(server.toml()).send(page())
    with pytest.raises(Refused, match="535"):
        mailer(server.toml(), password="wrong").send(page())
    with pytest.raises(Refused, match="no address"):
        mailer(server.toml(), address=None).send(page())


def test_an_unconfirmed_message_is_repeated_once_with_its_id(mail_server):
    server = mail_server("none")
    server.faults = ["silence"] * 3
    with pytest.raises(Refused, match="may have arrived"):
        mailer(server.toml('timeout = "1s"')).send(page())
    first, second = server.messages
    assert first["Message-ID"] == second["Message-ID"]
