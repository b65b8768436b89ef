"""[github]: how we hear from GitHub, and what we may write to it."""

import re
from urllib.parse import urlsplit

from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.settings.section import Duration, SettingsTable
from firstfault.core.settings.urls import check_service_url
from firstfault.core.text.regexes import lazy_regex

REPO_NAME = lazy_regex(r"(?!\.+/)[\w.-]+/(?!\.\.?$)[\w.-]+", re.ASCII)


class GitHubSettings(SettingsTable, frozen=True, kw_only=True):
    api_url: str = "https://api.github.com"
    host: str = ""  # of the repositories, where `api_url` does not show it
    token_env: str = "FIRSTFAULT_GITHUB_TOKEN"
    app_id: int | None = None  # with its key, in place of the token
    app_key_env: str = "FIRSTFAULT_GITHUB_APP_KEY"
    write_interval: Duration = Duration(1)
    timeout: Duration = Duration(15)

    webhook_secret_env: str = ""
    repos: tuple[str, ...] = ()  # polled; if any are named, the only ones that are read
    poll_interval: Duration | None = None
    hook_secret_env: str = ""  # what runners' job-started hooks show, to get a token for one job
    job_token_lifetime: Duration = Duration.parse("6h")
    junit_artifacts: tuple[str, ...] = ()  # patterns of their names
    loss_artifacts: tuple[str, ...] = ()

    comments: bool = True
    statuses: bool = True
    check_runs: bool = True  # only an App can make them
    review_requests: bool = True
    reruns: bool = True
    shadow: bool = False

    def __post_init__(self) -> None:
        check_service_url(self.api_url, "api_url", "https://github.example/api/v3")
        if urlsplit(self.api_url).hostname == DEFAULT_HOST:
            raise ValueError(f'api_url for {DEFAULT_HOST} is "https://api.github.com"')
        if "/" in self.host:
            raise ValueError('host must be a name like "github.example", not an address')
        if self.timeout <= 0:
            raise ValueError('timeout must be more than "0s"')
        if self.job_token_lifetime <= 0:
            raise ValueError('job_token_lifetime must be more than "0s"')
        if wrong := [name for name in self.repos if not REPO_NAME.fullmatch(name)]:
            raise ValueError(f'write repos like "owner/name", not {wrong[0]!r}')

    @property
    def seconds_between_polls(self) -> float:
        """Zero means never. Beside a webhook, polls only make up for what it lost."""
        if self.poll_interval is not None:
            return self.poll_interval
        return 300.0 if self.webhook_secret_env else 60.0

    def repo(self, name: str) -> Repo:
        return Repo(name, self.repository_host)

    def follows(self, name: str) -> bool:
        return not self.repos or name.lower() in map(str.lower, self.repos)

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
