import gc
import re

import pytest

from firstfault.core.text.regexes import LazyRegex, lazy_regex


def test_a_pattern_is_compiled_once_and_only_when_used(monkeypatch):
    compiled, compile_now = [], re.compile
    monkeypatch.setattr(re, "compile", lambda *given: compiled.append(given) or compile_now(*given))
    word = lazy_regex("(?P<word>[a-z]+)", re.IGNORECASE)
    assert word.pattern == "(?P<word>[a-z]+)"
    assert not compiled
    assert word.search("1 Two")["word"] == "Two"
    assert word.sub("x", "1 Two") == "1 x"
    assert len(compiled) == 1


def test_a_bad_pattern_fails_at_its_first_use():
    with pytest.raises(re.error):
        lazy_regex("(").match("")


def test_every_constant_compiles():
    import firstfault.cli.commands.action
    import firstfault.cli.commands.loss  # noqa: F401

    gc.unfreeze()
    gc.collect()
    constants = [one for one in gc.get_objects() if type(one) is LazyRegex]
    assert len(constants) > 300
    assert all(one.compiled.pattern == one.pattern for one in constants)
