"""Follows the links of the built-in pages, and the panels that they load."""

from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin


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


def crawl(client, start="/"):
    """Return each address with its links, and each that is no page with its status and a page that has it."""
    pages, dead, sources, waiting = {}, {}, {start: ""}, [start]
    for address in waiting:
        answer = client.get(address, follow_redirects=True)
        if answer.status_code != 200:
            dead[address] = answer.status_code, sources[address]
        is_page = answer.is_success and answer.headers["content-type"].startswith("text/html")
        pages[address] = links_in(answer.text, address) if is_page else set()
        new = sorted(pages[address] - sources.keys())
        sources |= dict.fromkeys(new, address)
        waiting += new
    return pages, dead
