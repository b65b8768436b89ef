"""Installs the project into empty environments, from its wheel and from a git URL, and uses it there."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path

from mcp import Client, StdioServerParameters

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")
LOG = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 7\n'


def run(*command: object, cwd: Path) -> str:
    return subprocess.run(
        [str(part) for part in command], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def require(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(f"check_install: {failure}")


def snapshot(folder: Path) -> list[str]:
    """Copy the working tree into a repository of its own, free of earlier builds."""
    listed = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    files = [name for name in listed if (ROOT / name).is_file()]
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ("-c", "user.name=check", "-c", "user.email=check@example.invalid", "-c", "commit.gpgsign=false")
    run("git", *author, "commit", "--quiet", "--message", "Snapshot", cwd=folder)
    return files


def check_contents(wheel: Path, files: list[str]) -> None:
    source_folders = {link.name for link in (ROOT / ".types/firstfault").iterdir()}
    expected = {f"firstfault/{name}" for name in files if name.split("/")[0] in source_folders}
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("firstfault/")}
    require(expected <= shipped, f"the wheel lacks {sorted(expected - shipped)}; see pyproject.toml")
    require(shipped <= expected, f"the wheel also holds {sorted(shipped - expected)}")


def check_use(source: str, folder: Path) -> None:
    folder.mkdir()
    (folder / "job.log").write_text(LOG)
    run(UV, "venv", "--quiet", "--python", sys.executable, cwd=folder)
    install = (UV, "pip", "install", "--quiet", "--python", ".venv", "--constraint", ROOT / "constraints.txt")
    firstfault = folder / ".venv/bin/firstfault"

    run(*install, f"firstfault @ {source}", cwd=folder)
    (job,) = json.loads(run(firstfault, "analyze", "--format", "json", "job.log", cwd=folder))["jobs"]
    require(job["findings"][0]["text"] == "KeyError: 7", f"analyze gave {job}")
    for command in re.findall(r"^  ([a-z-]+) ", run(firstfault, "--help", cwd=folder), flags=re.MULTILINE):
        run(firstfault, command, "--help", cwd=folder)
    for extra, command in {"server": ("serve", "--port", "0"), "mcp": ("mcp",)}.items():
        refusal = subprocess.run([firstfault, *command], cwd=folder, input="", capture_output=True, text=True)
        require(refusal.returncode == 2 and f"[{extra}]" in refusal.stderr, f"without [{extra}]: {refusal}")

    run(*install, f"firstfault[mcp] @ {source}", cwd=folder)
    (fault,) = asyncio.run(faults_by_mcp(firstfault, folder))
    require(fault["text"] == "KeyError: 7", f"mcp gave {fault}")

    run(*install, f"firstfault[server] @ {source}", cwd=folder)
    with subprocess.Popen(
        [firstfault, "serve", "--port", "0"], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())
            require(address, "serve did not start")
            where = ("--server", address[0], "--repo", "a/b", "--run", "1")
            run(firstfault, "ingest", *where, "job.log", cwd=folder)
            served = settled_job(f"{address[0]}/api/v1/jobs?repo=a/b&run=1")
            require(
                served["findings"][0]["signature"] == job["findings"][0]["signature"], f"serve gave {served}"
            )
        finally:
            server.terminate()


async def faults_by_mcp(firstfault: Path, folder: Path) -> list[dict]:
    async with Client(StdioServerParameters(command=str(firstfault), args=["mcp"], cwd=folder)) as client:
        result = await client.call_tool("diagnose_file", {"path": "job.log"})
    return json.loads(result.content[0].text)["untrusted"]["faults"]


def settled_job(url: str) -> dict:
    for _ in range(600):
        with urllib.request.urlopen(url) as response:
            jobs = json.load(response)["jobs"]
        if jobs and jobs[0]["settled"]:
            return jobs[0]
        time.sleep(0.1)
    sys.exit("check_install: the ingested job never settled")


def main() -> None:
    for variable in [name for name in os.environ if name.startswith(("FIRSTFAULT_", "GITHUB_"))]:
        del os.environ[variable]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        files = snapshot(scratch / "source")
        run(UV, "build", "--quiet", "--wheel", "--out-dir", scratch, scratch / "source", cwd=scratch)
        (wheel,) = scratch.glob("*.whl")
        check_contents(wheel, files)
        check_use(wheel.as_uri(), scratch / "from-wheel")
        check_use(f"git+{(scratch / 'source').as_uri()}", scratch / "from-git")
    print("The wheel is whole, and it and the git URL work outside the checkout.")


if __name__ == "__main__":
    main()
