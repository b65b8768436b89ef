"""`firstfault oncall log`."""

from typing import Annotated

import typer

from firstfault.cli.client import client_for
from firstfault.cli.options import HostOption, RepoOption, ServerOption


def log(
    server: ServerOption = None,
    repo: RepoOption = None,
    host: HostOption = None,
    since: Annotated[str | None, typer.Option(metavar="DAY", help="Default: 30 days, up to --until.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="Default: today.")] = None,
    lang: Annotated[str | None, typer.Option(metavar="en|zh", help="Default: the server's first.")] = None,
    rotation: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's incidents.")] = None,
) -> None:
    """Print the duty log as Markdown, newest day first."""
    client = client_for(server, repo, host)
    response = client.send("oncall/log", since=since, until=until, lang=lang, rotation=rotation)
    if not response.headers.get("content-type", "").startswith("text/markdown"):
        raise client.stranger()
    print(response.text, end="")
