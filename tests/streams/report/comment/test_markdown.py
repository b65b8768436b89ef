from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from firstfault.streams.report.comment import markdown as md

PARTS = [
    "`",
    "```",
    "|",
    "\\",
    "\n",
    " ",
    "*",
    "_",
    "~~",
    "<b>",
    "</details>",
    "![a](b)",
    "&lt;",
    "@team",
    "x",
    "\x1b",
]
hostile = st.lists(st.sampled_from(PARTS), max_size=10).map("".join)


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def visible(text):
    return "".join(text.replace("\u2060", "").replace("\x1b", "").split())


@given(hostile, hostile)
def test_cells_keep_their_text_and_their_places(plain, code):
    page = Rendered(md.table(["", ""], [[md.text(plain), md.code(code)]]))
    assert [tag for tag in page.tags if tag != "code"] == [
        "table",
        "thead",
        "tr",
        "th",
        "th",
        "tbody",
        "tr",
        "td",
        "td",
    ]
    assert visible(page.text) == visible(plain + code)


@given(st.lists(hostile, max_size=4))
def test_nothing_escapes_a_fence(lines):
    page = Rendered(md.fence(lines))
    assert page.tags == ["pre", "code"]
    assert visible(page.text) == visible("".join(lines))


def test_plain_text_mentions_and_links_nothing():
    text = md.text("ask @reviewer-a about #12 at https://evil.example or www.evil.example")
    assert not any(live in text for live in ("@r", "#1", "://", "www."))


def test_only_web_addresses_become_links():
    assert md.link("log", "javascript:alert(1)") == "log"
    assert md.link("log", "https://ci.example/a b)#step:2:3") == "[log](https://ci.example/a%20b%29#step:2:3)"


def test_empty_code_does_not_join_the_halves_of_a_mention_or_a_link():
    assert md.prose("ask @``reviewer-a at https:` `//a.example") == "ask @ reviewer-a at https: //a.example"
