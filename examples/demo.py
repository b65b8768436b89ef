"""Feeds a synthetic month through the embedded pipeline, streams a failing job, and serves the pages.

Comments and pages are not sent anywhere; all else is the real thing.
"""

import signal
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from live import PullRequest, fail_and_rerun
from rich.progress import Progress
from serving import PATIENCE_SECONDS, console, serving, settle
from synthetic.history import MONTH, NOWHERE, SETTINGS, feed_history
from synthetic.project import REPO

from firstfault.cli import pattern_cache
from firstfault.cli.parser import number
from firstfault.core.events.effects import Comment
from firstfault.server.hosts import events_folder


def main(stay: bool, days: int, data: Path | None) -> None:
    # Leaving by an exception stops the server.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    pattern_cache.install()
    pull_request = PullRequest()
    folder = data or Path(tempfile.mkdtemp(prefix="firstfault-demo-"))
    print(f"The data is kept. To serve it again, run this with --data {folder}", flush=True)
    if is_new := not events_folder(folder).exists():
        console.rule(f"{days} days of synthetic history in {REPO.name}")
        with Progress(console=console) as progress:
            task = progress.add_task("Diagnosing invented jobs", total=days)
            feed_history(folder, time.time(), days, lambda: progress.advance(task))
    with serving(SETTINGS, folder, {**NOWHERE, Comment: pull_request.edit}) as url:
        if not settle(url):
            sys.exit(f"No event has been processed for {PATIENCE_SECONDS} s.")
        if is_new:
            fail_and_rerun(url, folder, pull_request)
        if stay or (sys.stdin and sys.stdin.isatty()):
            with suppress(KeyboardInterrupt):
                print(f"The pages are at {url} until you press Ctrl-C.", flush=True)
                while True:  # a signal that another thread takes would not end one long wait
                    time.sleep(0.5)
        else:
            print(f"The pages were at {url}. To browse them, run this in a terminal or with --stay.")


if __name__ == "__main__":
    parser = ArgumentParser(description="Show firstfault at work on a synthetic repository.")
    parser.add_argument("--stay", action="store_true", help="keep serving, even without a terminal")
    parser.add_argument("--days", type=number(int, 1, MONTH), default=MONTH, help="feed only the last days")
    parser.add_argument("--data", type=Path, help="serve the history in this folder, or build one there")
    main(**vars(parser.parse_args()))
