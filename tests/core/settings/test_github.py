import pytest

from firstfault.core.errors import InputError
from firstfault.core.settings.root import parse_settings


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("", "github.com"),
        ('api_url = "https://Git.Example:8443/api/v3/"', "git.example"),
        ('api_url = "https://api.acme.ghe.com"', "acme.ghe.com"),
        ('api_url = "http://proxy.example:8080"', "github.com"),
        ('api_url = "http://proxy.example:8080"\nhost = "Git.Example"', "git.example"),
    ],
)
def test_the_host_of_the_repositories(text, host):
    assert parse_settings(f"[github]\n{text}", "file").github.repository_host == host


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('api_url = "api.github.com"', "api_url must be an http or https address"),
        ('api_url = "https://github.com"', "https://api.github.com"),
        ('host = "https://git.example"', "host must be a name"),
        ('timeout = "0s"', "timeout must be more"),
        ('repos = ["https://github.com/a/b"]', 'write repos like "owner/name"'),
        ('job_token_lifetime = "0s"', "job_token_lifetime must be more"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_settings(f"[github]\n{text}", "file")
