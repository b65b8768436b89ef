"""`firstfault search`: which jobs printed a string, and when it first appeared."""

from firstfault.cli.client import parse_with_client
from firstfault.cli.output.json import print_json
from firstfault.cli.parser import Parser, add_format
from firstfault.core.answers.runs import Found, LogMatch
from firstfault.core.text.decoding import printable


def main(parser: Parser) -> None:
    parser.add_argument("text", metavar="TEXT", help="taken as it is; put -- before one that starts with -")
    parser.add_argument("-i", "--ignore-case", action="store_true", help="match either case")
    parser.add_argument("--since", metavar="WHEN", help="an age such as 7d, or an ISO time (UTC by default)")
    parser.add_argument("--limit", metavar="N", help="how many of the newest jobs to show (default: 20)")
    add_format(parser)
    args, client = parse_with_client(parser)
    case = str(args.ignore_case).lower()
    answer = client.ask("search", Found, text=args.text, ignore_case=case, since=args.since, limit=args.limit)
    if args.format == "json":
        print_json(answer)
    else:
        print(*map(printable, _lines(answer, f" since {args.since}" if args.since else "")), sep="\n")


def _lines(answer: Found, period: str) -> list[str]:
    if not answer.first:
        return [f"Not found in the stored logs{period}."]
    lines = [f"First seen{period}:", *_describe(answer.first)]
    if answer.jobs > 1:
        shown = "newest first" if len(answer.matches) == answer.jobs else f"the newest {len(answer.matches)}"
        lines += ["", f"Found in {answer.jobs} jobs, {shown}:"]
        lines += [line for match in answer.matches for line in _describe(match)]
    return lines


def _describe(match: LogMatch) -> list[str]:
    run = f"run {match.run}" + (f" attempt {match.attempt}" if match.attempt > 1 else "")
    place = f"{match.job or match.stream}  line {match.line}  {match.url or ''}"
    return [f"  {match.at:%Y-%m-%dT%H:%M:%SZ}  {run}  {place}".rstrip(), f"    {match.text.expandtabs(4)}"]
