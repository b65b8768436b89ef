import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstfault.core.answers.feedback import Dispute
from firstfault.core.errors import InputError
from firstfault.streams.diagnose.findings.rule_examples import misreadings
from firstfault.streams.diagnose.rules.parsing import parse_examples, parse_rules
from firstfault.streams.diagnose.rules.rule import Example
from firstfault.streams.diagnose.rules.ruleset import RuleSet, builtin_rules
from firstfault.streams.report.feedback.export import example_of, examples_toml

RAISED = "StoreError: bucket models is over its quota"
UNHEARD_OF = {"category": "unknown", "rule": "", "text": "bucket models is over its quota"}
IN_A_TEST = {"category": "test_failure", "excerpt": ['  File "test_up.py", line 3, in test_up', RAISED]}


def dispute(**fields):
    shown = {"category": "exception", "rule": "exception.raised", "blame": "unknown", "text": RAISED}
    empty = {"right_category": "", "right_blame": "", "note": "", "url": "", "excerpt": []}
    return Dispute(pr=7, finding="a1b2c3", **shown | empty | fields)


def with_rule(keys, pattern="over its quota"):
    text = f'[[rules]]\nname = "team.quota"\npattern = "{pattern}"\nexamples = ["{pattern}"]\n{keys}'
    return RuleSet(parse_rules(text, "team.toml"), builtin_rules())


@pytest.mark.parametrize(
    ("fields", "fix", "no_fix"),
    [
        ({"right_category": "disk_full"}, 'category = "disk_full"', 'category = "network"'),
        ({"right_category": "exception", **IN_A_TEST}, 'category = "exception"', None),
        ({"right_blame": "infrastructure"}, "transient = true", "transient = false"),
        ({"right_category": "exception"}, "", None),
        ({}, 'strength = "harmless"', None),
        (UNHEARD_OF, 'category = "disk_full"', None),
        (UNHEARD_OF, 'strength = "harmless"', None),
    ],
)
def test_a_dispute_fails_until_a_rule_settles_it(fields, fix, no_fix):
    example = example_of(dispute(**fields), builtin_rules())
    assert misreadings(example, builtin_rules())
    assert not misreadings(example, with_rule(fix))
    if no_fix:
        assert misreadings(example, with_rule(no_fix))


def test_a_teams_own_category_can_start_the_note():
    rules = with_rule('category = "Storage"', pattern="bucket is full")
    assert example_of(dispute(note="storage, again"), rules).category == "Storage"
    assert example_of(dispute(note="the storage"), rules).category is None


LINES = st.text(st.characters(codec="utf-8", exclude_characters="\n")) | st.sampled_from(
    ['"""', "'''", "\\", '"]\r[[rules]]', "\x7f\x1b[2J\u202e\U000e0001", "\\u0041"]
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(LINES, st.lists(LINES, max_size=3))
def test_log_text_stays_text(line, others):
    example = Example(name=line, note=f"{line}\n[[rules]]", not_rule="", line=line, after=tuple(others))
    text = examples_toml([example, example])
    assert parse_examples(text, "disputed.toml") == [example, example]
    assert parse_rules(text, "disputed.toml") == []
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ('line = "a"', "checks nothing"),
        ('line = "a\\nb"\ntransient = true', "one line"),
        ('line = "a"\ncatgory = "lint"', "unknown key `catgory`"),
        ("transient = true", "missing key `line`"),
    ],
)
def test_a_bad_example_is_refused_by_name(keys, reason):
    with pytest.raises(InputError, match=f"mine.toml: example 'first': .*{reason}"):
        parse_examples(f'[[examples]]\nname = "first"\n{keys}', "mine.toml")
