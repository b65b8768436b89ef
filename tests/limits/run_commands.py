"""Runs `firstfault` several times in one process, since starting takes longer than most refusals.

The argument is a JSON list of [folder, arguments, constants to lower].
It prints [status, output, errors] for each.
"""

import io
import json
import os
import sys
import traceback
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from unittest.mock import patch

from firstfault.cli.main import main


def run(folder, arguments, lowered):
    os.chdir(folder)
    sys.argv[1:] = arguments
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(output), redirect_stderr(errors), ExitStack() as stack:
        for name, value in lowered.items():
            stack.enter_context(patch(f"firstfault.{name}", value))
        try:
            main()
        except SystemExit as exit:
            status = exit.code
        except Exception:
            traceback.print_exc()
            status = "crashed"
    return status, output.buffer.getvalue().decode(), errors.getvalue()


if __name__ == "__main__":
    print(json.dumps([run(*command) for command in json.loads(sys.argv[1])]))
