import re

from markdown_it import MarkdownIt

from firstfault.streams.report.comment import approval_phrases, blame, change, phrases, replies
from firstfault.streams.report.summary.phrase import Phrase


def templates():
    for module in (approval_phrases, blame, change, phrases, replies):
        for value in vars(module).values():
            for phrase in value.values() if isinstance(value, dict) else [value]:
                if isinstance(phrase, Phrase):
                    yield from (phrase.en, phrase.zh, phrase.en_one)


def test_bold_text_ends_whatever_fills_the_blanks():
    """Markdown does not end it between punctuation and a letter, and Chinese puts no space there."""
    bold = [re.sub(r"\{\w+\}", "x", template) for template in templates() if "**" in template]
    assert bold
    assert [text for text in bold if "**" in MarkdownIt().render(text)] == []
