"""[model]: the language model that explains a failure by the change. Without this table, none is asked."""

from firstfault.core.settings.section import Duration, SettingsTable
from firstfault.core.settings.urls import check_service_url

LEAST_INPUT, MOST_INPUT = 1_000, 200_000


class ModelSettings(SettingsTable, frozen=True, kw_only=True):
    url: str  # of an OpenAI-compatible API, up to /chat/completions
    name: str
    key_env: str = ""  # a local server may need none
    repos: tuple[str, ...] = ("*",)  # whose code it may be shown
    timeout: Duration = Duration(60)
    max_input_characters: int = 16_000
    max_output_tokens: int = 1_000
    questions_per_commit: int = 3  # in each language
    questions_per_day: int = 100  # for each repository

    def __post_init__(self) -> None:
        check_service_url(self.url, "url", "https://models.example/v1")
        if not 0 < len(self.name) <= 200:
            raise ValueError("name must be the model's name at that address")
        if not LEAST_INPUT <= self.max_input_characters <= MOST_INPUT:
            raise ValueError(f"max_input_characters must be from {LEAST_INPUT} to {MOST_INPUT}")
        for key in ("timeout", "max_output_tokens", "questions_per_commit", "questions_per_day"):
            if getattr(self, key) <= 0:
                raise ValueError(f"{key} must be more than 0")
