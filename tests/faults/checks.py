"""Holds the evidence against the ledger and an undisturbed run. Each check yields its violations."""

from collections import Counter

from firstfault.streams.notify.outbox import MAX_MODEL_FAILURES, MAX_MODEL_RESTARTS


def violations(ledger, found, undisturbed):
    return [
        *lines(ledger, found),
        *diagnoses(ledger, found, undisturbed),
        *alerts(ledger, found, undisturbed),
        *incidents(ledger, found),
        *dead_letters(ledger, found),
        *quarantines(ledger, found, undisturbed),
        *bisections(ledger, found),
        *questions(ledger, found),
    ]


def alerts(ledger, found, undisturbed=None):
    return [*comments(ledger, found, undisturbed), *pages(ledger, found)]


def lines(ledger, found):
    acknowledged = {place: text for post in ledger.posts for place, text in post.lines}
    for place in sorted(acknowledged.keys() - {place for place, _ in found.lines}):
        yield f"lost line {place}"
    for place, text in found.lines:
        if place not in acknowledged:
            yield f"invented line {place}: {text!r}"
        elif text != acknowledged[place]:
            yield f"altered line {place}: {text!r}, not {acknowledged[place]!r}"


def diagnoses(ledger, found, undisturbed):
    results = {job: result for story in ledger.stories for job, result in story.results.items()}
    for job in sorted(found.diagnoses.keys() - results.keys()):
        yield f"invented job {job}"
    for job, result in results.items():
        ours, theirs = found.diagnoses.get(job, []), undisturbed.diagnoses.get(job)
        # Both runs could be wrong alike, so what the story itself knows is checked as well.
        outline = [(one["result"], one["settled"], one["partial"], bool(one["findings"])) for one in ours]
        if outline != [(result, True, False, result == "failure")]:
            yield f"wrong verdict for {job}: {outline}, where the job's result was {result}"
        elif ours != theirs:
            yield f"changed diagnosis for {job}: {ours}, but undisturbed {theirs}"


def comments(ledger, found, undisturbed):
    wanted = {(story.repo, story.pr): story.comment for story in ledger.stories if story.comment}
    bisected = {story.repo for story in ledger.stories if story.culprit}  # by the site on trial alone
    for pull in sorted(found.comments.keys() - wanted.keys()):
        yield f"invented comment on {pull}"
    for pull, phrases in wanted.items():
        bodies = found.comments.get(pull, [])
        if len(bodies) != 1:
            yield f"{len(bodies)} comments on {pull}"
        elif not all(phrase in bodies[0] for phrase in phrases):
            yield f"stale comment on {pull}: {bodies[0]!r} lacks one of {phrases}"
        elif undisturbed and pull[0] not in bisected and bodies != undisturbed.comments.get(pull):
            yield f"changed comment on {pull}: {bodies}, but undisturbed {undisturbed.comments.get(pull)}"


def pages(ledger, found):
    wanted = {story.repo: story.page for story in ledger.stories if story.page}
    for repo in found.pages.keys() - wanted.keys():
        yield f"invented page for {repo}"
    for repo, quoted in wanted.items():
        sent = list(found.pages.get(repo, {}).values())
        if len(sent) != 1:
            yield f"{len(sent)} pages for {repo}"
        elif quoted not in "".join(sent[0][-1]["payload"]["custom_details"]["evidence"]):
            yield f"wrong page for {repo}: it does not quote {quoted}"


def incidents(ledger, found):
    for repo in sorted({*found.incidents, *(story.repo for story in ledger.stories if story.page)}):
        sent = found.pages.get(repo, {}).values()
        paged = [requests[0]["payload"]["custom_details"]["incident"] for requests in sent]
        if found.incidents.get(repo) != paged:
            yield f"incidents of {repo}: {found.incidents.get(repo)} are stored, and {paged} were paged"


def dead_letters(ledger, found):
    wanted = {(payload, role) for payload, roles in ledger.poison.items() for role in roles}
    for payload, role in sorted(wanted - found.letters):
        yield f"no dead letter from {role} for the poison {payload[:60]!r}"
    for payload, role in sorted(found.letters - wanted):
        yield f"needless dead letter from {role}: {payload[:200]!r}"


def quarantines(ledger, found, undisturbed):
    for story in ledger.stories:
        if story.entry and (story.repo, story.entry) not in found.entries:
            yield f"lost entry for {story.entry}"
        for stream, covered in story.covers.items():
            ours, theirs = found.covers.get(stream, set()), undisturbed.covers.get(stream)
            if {answer for answer, _ in ours} != {covered}:
                yield f"wrong cover for {stream}: {ours}"
            elif ours != theirs:
                yield f"changed cover for {stream}: {ours}, but undisturbed {theirs}"


def bisections(ledger, found):
    for probe, times in Counter(found.probes).items():
        if times > 1:
            yield f"repeated probe {probe}: it was dispatched {times} times"
    for story in (story for story in ledger.stories if story.culprit):
        searches = found.bisections[story.repo]
        if len(searches) != 1 or searches[0]["ending"] == "running":
            yield f"unfinished bisection in {story.repo}: {searches}"
        elif (searches[0]["ending"], searches[0]["culprit"]) != ("confirmed", story.culprit):
            yield f"wrong culprit in {story.repo}: {searches[0]}, where it is {story.culprit}"


def questions(ledger, found):
    """A lost paragraph is a stale comment. The one question is repeated if a fault takes its answer."""
    for story in (story for story in ledger.stories if story.explained):
        asked = found.questions.get(story.explained, [])
        if len(set(asked)) != 1:
            yield f"{len(set(asked))} questions about {story.explained}, whose budget is one"
        elif len(asked) >= MAX_MODEL_FAILURES + MAX_MODEL_RESTARTS:
            yield f"repeated question about {story.explained}: it was sent {len(asked)} times"


def replays(counts):
    """A run in which nothing was repeated proves nothing about repeats."""
    for name, count in counts.items():
        if not count:
            yield f"no replay: there were no {name}"
