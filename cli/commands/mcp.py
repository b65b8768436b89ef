"""`firstfault mcp`: read-only tools for a coding agent, over standard input and output."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from firstfault.cli import pattern_cache
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.job_flags import given
from firstfault.cli.mcp.local import Local
from firstfault.cli.mcp.remote import Remote
from firstfault.cli.parser import Parser, add_repository
from firstfault.core.errors import InputError


def main(parser: Parser) -> None:
    about = "read files here too, beside the working and the temporary folder; may be repeated"
    parser.add_argument("--allow", metavar="DIR", type=Path, action="append", default=[], help=about)
    add_repository(parser)
    add_config(parser)
    args = parser.parse()
    if not find_spec("mcp"):
        raise InputError("this needs the MCP SDK: install firstfault with its [mcp] extra")
    from firstfault.cli.mcp.tools import Tools, mcp_server

    pattern_cache.install()
    # Some agents start their servers in / or at home, which would open the user's keys to a log's words.
    home = Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 - Path's own raises where there is none
    usual = [one for one in (Path.cwd(), Path(tempfile.gettempdir())) if not home.is_relative_to(one)]
    local = Local(load_settings(args.config), [*usual, *args.allow])
    mcp_server(Tools(local, Remote(given(args, os.environ, "server"), args.repo, args.host))).run()
