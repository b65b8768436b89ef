"""`firstfault feedback`: how often the analyses were right, and the disputed ones as examples."""

import sys
from collections.abc import Sequence

from firstfault.cli import pattern_cache
from firstfault.cli.client import parse_with_client
from firstfault.cli.config import add_config, load_settings
from firstfault.cli.output.json import print_json
from firstfault.cli.output.tables import print_table
from firstfault.cli.parser import Parser, add_format
from firstfault.core.answers.feedback import Accuracy, Coverage, DisputeList, Score, Uncounted
from firstfault.core.text.decoding import printable
from firstfault.server.rule_files import load_rules
from firstfault.streams.diagnose.findings.rule_examples import misreadings
from firstfault.streams.report.feedback.export import example_of, examples_toml

_REASONS = {
    "unknown_finding": "the comment never showed a finding with that id",
    "outsider": "they are neither the author nor a collaborator",
}


def main(parser: Parser) -> int | None:
    return parser.run({"accuracy": _accuracy, "export": _export})


def _accuracy(parser: Parser) -> None:
    """Show accuracy by category, rule, version and model, then coverage, then uncounted corrections."""
    add_format(parser)
    args, client = parse_with_client(parser)
    answer = client.ask("feedback/accuracy", Accuracy)
    if args.format == "json":
        print_json(answer)
        return
    heading = ("by", "name", "right", "95% interval", "votes up/down", "corrections", "outcomes right/wrong")
    print("Accuracy: how often votes, corrections and outcomes agreed with the analysis")
    _section(heading, list(map(_score_row, answer.accuracy)), "Nothing has been judged yet.")
    print("\nCoverage: how often a rule knew a failed job's first finding, rightly or not")
    _section(("version", "known"), list(map(_coverage_row, answer.coverage)), "No job has failed yet.")
    if answer.uncounted:
        print("\nCorrections that did not count", *map(_uncounted_line, answer.uncounted), sep="\n")


def _export(parser: Parser) -> None:
    """Print the disputed findings that the rules still get wrong, as examples for `firstfault rules test`."""
    add_config(parser)
    args, client = parse_with_client(parser)
    pattern_cache.install()
    rules = load_rules(load_settings(args.config).diagnosis)
    answer = client.ask("feedback/disputes", DisputeList)
    failing = []
    for example in (example_of(dispute, rules) for dispute in answer.disputes):
        if misreadings(example, rules):
            failing.append(example)
        else:
            print(printable(f"Left out {example.name}: no rule needs to change for it."), file=sys.stderr)
    sys.stdout.buffer.write(examples_toml(failing).encode())
    print(f"Exported {len(failing)} of {len(answer.disputes)} disputed findings.", file=sys.stderr)


def _section(heading: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    print_table([heading, *rows] if rows else [[if_empty]])


def _score_row(score: Score) -> tuple[str, ...]:
    return (
        score.dimension,
        score.name,
        _share(score.agreed, score.judged),
        f"{score.low:.0%} to {score.high:.0%}",
        f"{score.votes_up}/{score.votes_down}",
        str(score.corrections),
        f"{score.outcomes_right}/{score.outcomes_wrong}",
    )


def _coverage_row(coverage: Coverage) -> tuple[str, ...]:
    return coverage.version or "(no log)", _share(coverage.known_jobs, coverage.failed_jobs)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part} of {whole})"


def _uncounted_line(one: Uncounted) -> str:
    return printable(f"#{one.pr}: {one.author} on {one.finding!r}: {_REASONS.get(one.status, one.status)}")
