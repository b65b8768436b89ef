import pytest

from firstfault.cli import pattern_cache
from firstfault.core.text import cache, scanning
from firstfault.core.text.redaction import Redactor
from firstfault.streams.diagnose.scanning import LineScanner


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_cache", None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pattern_cache.install()
    return tmp_path / "firstfault" / "patterns"


def works():
    return LineScanner(["^b"]).scan(b"a\nb\n") == [(0, 2, 3)]


def test_a_second_scanner_is_not_compiled(folder, monkeypatch):
    assert works()
    monkeypatch.setattr(scanning, "_compile", lambda _: pytest.fail("compiled again"))
    assert works()


def test_a_shipped_file_is_parsed_again_only_when_it_changes(folder, monkeypatch):
    text = "[[rules]]\nname = '显存'\nweight = 1.0\n"
    first = cache.shipped_toml(text)
    assert cache.shipped_toml(text.replace("1.0", "2.0"))["rules"][0]["weight"] == 2
    monkeypatch.setattr(cache.tomllib, "loads", lambda _: pytest.fail("parsed again"))
    assert cache.shipped_toml(text) == first == {"rules": [{"name": "显存", "weight": 1.0}]}


def test_other_patterns_get_their_own_entry(folder):
    assert works()
    assert LineScanner(["^a"]).scan(b"a\nb\n") == [(0, 0, 1)]


@pytest.mark.parametrize("keep", [0, 10, 200])
def test_a_damaged_entry_is_replaced(folder, keep):
    assert works()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:keep])
    assert works()
    assert entry.stat().st_size > keep


def test_an_entry_that_hyperscan_refuses_is_compiled_again(folder):
    assert works()
    (entry,) = folder.iterdir()
    pattern_cache.FolderCache(folder).store(entry.name, b"for another processor" * 20)
    assert works()


def test_known_secrets_are_never_stored(folder):
    log = b"a line\n" * 500_000 + b"%b\n"  # long enough that they are compiled
    Redactor().redact(log % b"token")
    entries = set(folder.glob("*"))
    assert Redactor(["plum-orchard-77"]).redact(log % b"plum-orchard-77") == log % b"***"
    assert set(folder.glob("*")) == entries


def test_works_where_the_folder_cannot_be_made(folder):
    folder.parent.write_text("a file in the way")
    assert works()


def test_old_entries_make_room(tmp_path):
    kept = pattern_cache.FolderCache(tmp_path)
    for key in range(210):
        kept.store(str(key), b"compiled")
    assert len(list(tmp_path.iterdir())) == 200
    assert kept.load("209") == b"compiled"
