import pytest

from firstfault.core.errors import InputError
from firstfault.core.settings.root import parse_settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('url = "db.example:8123"', "url must be an http or https address"),
        ('url = "http://db.example:port"', "url must be an http or https address"),
        ('url = "http://db.example/?password=hunter2"', "url must be an http or https address"),
        ('url = "https://me:hunter2@db.example"', "must not hold a user or password"),
        ('url = "http://db.example"\nca_file = "ca.pem"', "ca_file needs"),
        ('database = "ci; DROP"', "database must be"),
        ('keep_logs = "0d"', "keep_logs must be between"),
        ('keep_results = "36500d"', "keep_results must be between"),
    ],
)
def test_mistakes_are_named_and_secrets_are_not(text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        parse_settings(f"[clickhouse]\n{text}", "file")
    assert "hunter2" not in str(caught.value)
