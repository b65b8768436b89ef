"""How much a coding agent is handed for a huge log: python -m benchmarks.mcp_answers"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.analyze_speed import write_build_log


async def call(client: Client, tool: str, **arguments: object) -> dict:
    start = time.monotonic()
    text = (await client.call_tool(tool, arguments)).content[0].text
    print(f"{tool}: {len(text.encode()):,} bytes in {time.monotonic() - start:.0f} s")
    return json.loads(text)["untrusted"]


async def measure(log: Path) -> None:
    command = str(Path(sys.executable).with_name("firstfault"))
    async with Client(StdioServerParameters(command=command, args=["mcp"], cwd=log.parent)) as client:
        fault = (await call(client, "diagnose_file", path=str(log)))["faults"][0]
        lines = dict((await call(client, "log_lines", path=fault["path"], line=fault["line"]))["lines"])
    if "'edges' was not declared" not in fault["text"] or lines[fault["line"]] != fault["text"]:
        raise SystemExit(f"the planted error was not found: {fault}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1010, help="the size of the build log")
    with tempfile.TemporaryDirectory() as folder:
        write_build_log(log := Path(folder, "build.log"), parser.parse_args().megabytes * 10**6)
        print(f"A build log of {log.stat().st_size:,} bytes")
        asyncio.run(measure(log))


if __name__ == "__main__":
    main()
