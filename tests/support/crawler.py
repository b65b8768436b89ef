"""Follows the links of the built-in pages, and the panels that they load."""

from collections import Counter
from html.parser import HTMLParser
from urllib.parse import parse_qs, urldefrag, urljoin


class _Links(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found = []

    def handle_starttag(self, tag, attributes):
        self.found += [value for name, value in attributes if name in ("href", "data-panel") and value]


def links_in(html, address):
    parser = _Links()
    parser.feed(html)
    links = (urldefrag(urljoin(address, link)).url for link in parser.found)
    return {link for link in links if link.startswith("/")}


def _form_of(address):
    path, _, query = address.partition("?")
    return path, *sorted(parse_qs(query))


def crawl(client, most_alike=None):
    """Return each page with its links, and each dead link with its status and a page that has it.

    With `most_alike`, only so many links with the same path and parameters are followed from each kind
    of page. All of an incident's are, whatever that is.
    """
    pages, dead, sources, waiting, alike = {}, {}, {"/": ""}, ["/"], Counter()
    for address in waiting:
        answer = client.get(address, follow_redirects=True)
        if answer.status_code != 200:
            dead[address] = answer.status_code, sources[address]
        is_page = answer.is_success and answer.headers["content-type"].startswith("text/html")
        pages[address] = links_in(answer.text, address) if is_page else set()
        here = _form_of(address)[0]
        for link in sorted(pages[address] - sources.keys()):
            alike[kind := (here, _form_of(link))] += 1
            if (
                not most_alike
                or alike[kind] <= most_alike
                or here in ("/incidents", "/incident", "/incident/panel")
            ):
                sources[link] = address
                waiting.append(link)
    return pages, dead
