"""[github]: where comments and statuses go."""

from firstfault.core.settings.section import Section


class GitHubSettings(Section, frozen=True, kw_only=True):
    api_url: str = "https://api.github.com"
    token_env: str = "FIRSTFAULT_GITHUB_TOKEN"
