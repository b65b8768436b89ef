import pytest

from firstfault.core.code_owners import owners_of, parse_rules


@pytest.mark.parametrize(
    ("pattern", "owned", "others"),
    [
        ("*", ["a.py", "a/b/c.py"], []),
        ("*.js", ["a.js", "web/a.js"], ["a.jsx", "a.JS"]),
        ("/build/logs/", ["build/logs/a", "build/logs/a/b"], ["x/build/logs/a", "build/logs"]),
        ("docs/*", ["docs/a.md"], ["docs/deep/a.md", "x/docs/a.md"]),
        ("apps/", ["apps/a", "x/apps/y/a"], ["apps", "myapps/a"]),
        ("/apps/github", ["apps/github", "apps/github/a/b"], ["apps/github2"]),
        ("**/logs", ["logs/a", "deep/down/logs/a"], ["catalogs/a"]),
        ("tests/**", ["tests/a", "tests/a/b"], ["tests", "x/tests/a"]),
        ("a/**/test_?.py", ["a/test_1.py", "a/b/c/test_损.py"], ["a/test_12.py", "a/test_/.py"]),
        (r"my\ tests/", ["my tests/a"], ["my/a"]),
        ("c++/(old)/", ["c++/(old)/a"], ["c/old/a"]),
        ("!a.py", [], ["a.py", "!a.py"]),
        ("[ab].py", [], ["a.py", "[ab].py"]),
        ("*a" * 30 + "b", [], ["a" * 300, "b" + "a" * 300]),
    ],
)
def test_patterns_match_as_on_github(pattern, owned, others):
    rules = parse_rules(f"{pattern} @owner-a".encode())
    assert [path for path in owned + others if owners_of(rules, path)] == owned


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_last_valid_match_decides(encoding, ending):
    lines = [
        "* @owner-a",
        "# 负责人",
        "",
        "  *.py\t@example/ml  b@example.com # not @c",
        "/free/",
        "*.py owner-d",
    ]
    rules = parse_rules(ending.join(lines).encode(encoding))
    assert [owners_of(rules, path) for path in ("a.c", "a.py", "free/a.py")] == [
        ("@owner-a",),
        ("@example/ml", "b@example.com"),
        (),
    ]
