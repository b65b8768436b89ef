"""[github]: where comments and statuses go."""

from urllib.parse import urlsplit

from firstfault.core.identity import DEFAULT_HOST
from firstfault.core.settings.section import Duration, Section
from firstfault.core.settings.urls import check_service_url


class GitHubSettings(Section, frozen=True, kw_only=True):
    api_url: str = "https://api.github.com"
    host: str = ""  # of the repositories, where `api_url` does not show it
    token_env: str = "FIRSTFAULT_GITHUB_TOKEN"
    write_interval: Duration = Duration(1)
    timeout: Duration = Duration(15)

    def __post_init__(self) -> None:
        check_service_url(self.api_url, "api_url", "https://github.example/api/v3")
        if urlsplit(self.api_url).hostname == DEFAULT_HOST:
            raise ValueError(f'api_url for {DEFAULT_HOST} is "https://api.github.com"')
        if "/" in self.host:
            raise ValueError('host must be a name like "github.example", not an address')
        if self.timeout <= 0:
            raise ValueError('timeout must be more than "0s"')

    @property
    def repository_host(self) -> str:
        """The host whose repositories this API serves, in lower case and without a port."""
        api = urlsplit(self.api_url)
        name = api.hostname or ""
        if self.host:
            return self.host.lower().partition(":")[0]
        if api.path.rstrip("/").endswith("/api/v3"):  # GitHub Enterprise Server
            return name
        # Any other address is taken for a proxy in front of github.com.
        return name.removeprefix("api.") if name.startswith("api.") else DEFAULT_HOST
