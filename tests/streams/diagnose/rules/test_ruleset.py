import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstfault.core.errors import InputError
from firstfault.streams.diagnose.findings.rule_examples import example_faults
from firstfault.streams.diagnose.rules.parsing import parse_rules
from firstfault.streams.diagnose.rules.patterns import captures
from firstfault.streams.diagnose.rules.rule import Wording
from firstfault.streams.diagnose.rules.ruleset import SUBJECTS, Rule, RuleSet, builtin_file, builtin_rules

BUILTIN = builtin_rules()
FOLDER = files("firstfault.streams.diagnose.rules") / "builtin"
EXAMPLES = [example for rule in BUILTIN.rules for example in rule.examples]


def team(pattern, name="team.rule", examples=("x",), **fields):
    return RuleSet([Rule(name=name, pattern=pattern, examples=examples, **fields)], BUILTIN)


QUOTA = team(r"quota\s+[^x]*exceeded")


def test_every_builtin_rule_wins_on_its_examples():
    assert [(rule.name, fault) for rule in BUILTIN.rules for fault in example_faults(rule, BUILTIN)] == []


def test_every_builtin_file_is_loaded_and_passes_the_checks_on_a_teams_file():
    assert {path.name for path in FOLDER.iterdir()} == {
        f"{name}.toml" for name in (*SUBJECTS, "categories", "guesses")
    }
    parsed = [r for name in SUBJECTS for r in parse_rules((FOLDER / f"{name}.toml").read_text("utf-8"), name)]
    assert tuple(parsed) == BUILTIN.rules


def test_every_category_has_a_rule_and_both_languages():
    categories = builtin_file("categories")
    assert {rule.category for rule in BUILTIN.rules} == set(categories)
    sentences = [Wording(**words) for category in categories.values() for words in category.values()]
    sentences += [words for rule in BUILTIN.rules for words in (rule.cause, rule.advice) if words]
    for words in sentences:
        assert re.search("[一-鿿]", words.zh), words
        assert set(re.findall(r"{\w+}", words.en)) == set(re.findall(r"{\w+}", words.zh)), words


def test_no_builtin_pattern_can_match_across_lines():
    for rule in BUILTIN.rules:
        for pattern in rule.patterns:
            assert not re.search(r"\\[sWD]|\(\?\w*s", pattern), rule.name
            assert all("\\n" in excluded for excluded in re.findall(r"\[\^((?:\\.|[^\]])*)\]", pattern)), (
                rule.name
            )


def test_the_scanner_and_the_capturing_engine_agree():
    for line in EXAMPLES:
        first = next(r for r in BUILTIN.rules if any(captures(p, line) is not None for p in r.patterns))
        assert BUILTIN.match(line) is first, line


@given(
    st.lists(
        st.sampled_from([*EXAMPLES, "", "quota", "exceeded", "quota   exceeded", "普通的一行"]), max_size=12
    )
)
def test_scanning_a_text_equals_matching_each_of_its_lines(lines):
    text = "".join(f"{line}\n" for line in lines).encode()
    found = [(rule, text[start:end].decode()) for rule, start, end in QUOTA.scan(text)]
    assert found == [(rule, line) for line in lines if (rule := QUOTA.match(line))]


def test_the_line_before_never_changes_a_match():
    # In a set this large, hyperscan can miss a pattern that starts with `^ *` on a line with one space.
    indented = [f" {line.lstrip()}" for line in EXAMPLES]
    for line in filter(BUILTIN.match, EXAMPLES + indented):
        hits = BUILTIN.scan("".join(f"{before}\n{line}\n" for before in EXAMPLES[::3]).encode())
        assert [rule.name for rule, _, _ in hits[1::2]] == [BUILTIN.match(line).name] * len(EXAMPLES[::3]), (
            line
        )


def test_a_teams_rule_goes_ahead_of_the_builtin_ones_and_changes_the_version():
    rules = team("scratch.*No space left", category="scratch_full")
    assert rules.match("/scratch: No space left on device").category == "scratch_full"
    assert rules.match("/tmp: No space left on device").category == "disk_full"
    assert len({rules.version, BUILTIN.version, team("other").version}) == 3
    assert team("other").version == team("other").version


def test_a_name_is_used_once():
    with pytest.raises(InputError, match=r"two rules are named 'machine\.disk_full'"):
        team("full", name="machine.disk_full")


def test_a_pattern_that_backtracks_for_ever_elsewhere_ends_here():
    rules = team(r"^(?P<words>(\w+ ?)*)!$")
    hostile = "a" * 200_000 + "?"
    assert rules.match(hostile) is None
    assert rules.own[0].captures(hostile) == {}
    assert rules.own[0].captures("all good!") == {"words": "all good"}


def test_example_faults_name_the_rule_that_wins_instead():
    shadowing = Rule(name="wide", pattern="quota", examples=("quota",), counter_examples=("quota is fine",))
    shadowed = Rule(name="narrow", pattern=("quota exceeded", "unused"), examples=("quota exceeded", "typo"))
    rules = RuleSet([shadowing, shadowed], BUILTIN)
    assert list(example_faults(shadowing, rules)) == ["wins on its counter-example: quota is fine"]
    assert list(example_faults(shadowed, rules)) == [
        "loses to wide on its example: quota exceeded",
        "does not match its example: typo",
        "has no example for the pattern: unused",
    ]


def test_captured_text_stays_text_and_a_missing_capture_drops_its_part():
    words = Wording("Bucket {name} is full[ in {zone}] [sic].").fill({"name": "a`{zone} [x]"})
    assert words.en == words.zh == "Bucket `a'{zone} [x]` is full [sic]."


@pytest.mark.parametrize("rules", [BUILTIN, QUOTA, team("No space left", strength="harmless")])
def test_errors_are_the_lines_whose_best_rule_is_not_harmless(rules):
    text = "".join(f"{line}\n" for line in EXAMPLES).encode()
    assert rules.errors(text) == [hit for hit in rules.scan(text) if hit[0].strength != "harmless"]


@pytest.mark.parametrize("rules", [BUILTIN, QUOTA])
def test_naming_the_alarming_lines_leaves_out_only_other_harmless_ones(rules):
    text = "".join(f"{line}\n" for line in EXAMPLES).encode()
    every = rules.scan(text)
    alarming = {start: end for _, start, end in every[::2]}
    left_out = set(every).symmetric_difference(rules.scan(text, alarming))
    assert {(rule.strength, start in alarming) for rule, start, _ in left_out} == {("harmless", False)}
