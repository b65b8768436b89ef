"""A team's own rules, read from the files that the settings name."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from firstfault.core.errors import InputError
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.producers.files.small_files import read_text
from firstfault.streams.diagnose.rules.parsing import parse_rules
from firstfault.streams.diagnose.rules.ruleset import RuleSet, builtin_rules

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0


def load_rules(settings: DiagnosisSettings) -> RuleSet:
    """Return the team's rules ahead of the built-in ones."""
    return rules_from(settings.rules, _read(settings.rules))


def watched_rules(
    settings: DiagnosisSettings, clock: Callable[[], float] = time.monotonic
) -> Callable[[], RuleSet]:
    """Return a cheap function for the current rules. Only the first reading can raise InputError."""
    return _Watcher(settings.rules, clock).current


def _read(files: Sequence[str]) -> list[str]:
    return [read_text(Path(file)) for file in files]


def rules_from(files: Sequence[str], texts: Sequence[str]) -> RuleSet:
    own = [rule for file, text in zip(files, texts, strict=True) for rule in parse_rules(text, file)]
    return RuleSet(own, builtin_rules()) if own else builtin_rules()


class _Watcher:
    """Compares the files' text, since two quick edits can leave the same size and modification time."""

    def __init__(self, files: Sequence[str], clock: Callable[[], float]) -> None:
        self._files = files
        self._clock = clock
        self._texts = _read(files)
        self._rules = rules_from(files, self._texts)
        self._checked_at = clock()
        self._complaint = ""
        self._checking = threading.Lock()

    def current(self) -> RuleSet:
        if self._files and self._clock() - self._checked_at >= CHECK_SECONDS:
            with self._checking:
                self._checked_at = self._clock()
                self._reload()
        return self._rules

    def _reload(self) -> None:
        try:
            texts = _read(self._files)
            if texts != self._texts:
                self._texts = texts
                self._rules = rules_from(self._files, texts)
                log.info("reloaded the rules; their version is now %s", self._rules.version)
            self._complaint = ""
        except InputError as error:
            if str(error) != self._complaint:
                log.error("keeping the last good rules: %s", error)
            self._complaint = str(error)
