"""A month of a rotation: nightly model runs, pull requests, and what the people on duty did about them."""

from datetime import date, datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest

from firstfault.core.incidents import UNATTENDED
from firstfault.core.kpis import Kpi
from firstfault.core.rotations import on_duty
from firstfault.streams.incidents.duty_log import DutyLog
from tests.support.incidents import DAY, MINUTE, ONCALL, REPO, Duty, finding

MODELS = (
    "residual",
    "language",
    "detector",
    "classifier",
    "tagger",
    "sentiment",
    "digits",
    "translator",
    "ocr",
)
raised = partial(finding, category="exception")
RACE = finding("the cluster test lost a race", "test_failure")
RANDOM_DEATH = finding("the residual net died in its reader", "crash")
BAD_INPUT = raised("the image pipeline returned no batch")
NO_GRADIENT = raised("the slice operator got no gradient")
OLD_LOOP = raised("the parallel loop is no longer in the API")
VECTOR = raised("the shared vector is out of range")
OLD_EXPORT = raised("the export helper is no longer in the API")
WRONG_ARGUMENT = raised("the decoder takes another argument")
GRAPH = raised("the graph check found a cycle")
FOUR_CARDS = raised("the entropy loss failed on four cards")
CORE_DUMP = finding("the process dumped core", "crash")
SHORT_READ = finding("the record file test read too little", "test_failure")
NO_TOOL = finding("a build tool is missing", "dependency")
NO_WHEEL = finding("no wheel was made", "dependency")
TIMEOUT = finding("the build ran out of time", "timeout", generic=True)
HANG = finding("the cluster test hangs", "hang", generic=True)

FAILURES = [  # the error, its models, and the nights in September
    (RANDOM_DEATH, ["residual"], [7, 10]),
    (BAD_INPUT, ["classifier", "detector"], [12]),
    (NO_GRADIENT, ["detector"], [17, 18]),
    (OLD_LOOP, ["language", "tagger", "sentiment"], [18]),
    (VECTOR, ["language"], [20]),
    (OLD_EXPORT, ["digits", "translator"], [25]),
    (WRONG_ARGUMENT, ["ocr"], [25]),
    (GRAPH, ["translator"], [28]),
    (FOUR_CARDS, ["language on 4 cards"], [27, 28]),
    (CORE_DUMP, ["language on 4 cards"], [30]),
]
SLOW = {"language": [(9, 13), (27, 30)], "detector": [(9, 13)], "residual": [(25, 30)], "tagger": [(25, 30)]}
SLOW |= {"sentiment": [(26, 30)], "ocr": [(26, 30)], "classifier": [(27, 30)]}
CONCLUSIONS = {  # by day, what somebody did at 16:00
    6: [
        (
            RACE,
            "resolve",
            {"text": "The test now waits for its peers.", "fix": "https://example.org/pull/250"},
        )
    ],
    7: [(RANDOM_DEATH, "note", {"text": "A fix is in review."})],
    20: [(VECTOR, "resolve", {"text": "Reverted the rewrite."})],
    28: [
        (GRAPH, "resolve", {"text": "The model was wrong; a rerun passes."}),
        (HANG, "mitigate", {"text": "Switched off for now.", "owner": "oncall-b", "until": 2e9}),
    ],
    29: [(NO_WHEEL, "resolve", {"text": "The installer was too old."})],
}


def at(day, hour):
    return datetime(2026, 9, 1, hour, tzinfo=ZoneInfo("Asia/Shanghai")).timestamp() + (day - 1) * DAY


def night(duty, day):
    def kpi(name, value):
        rule = duty.settings.kpis.rule(name, "declared", "", None)
        return Kpi(name=name, source="declared", value=value * (1 + day % 3 / 1000), rule=rule)

    for model in (*MODELS, "language on 4 cards"):
        errors = [error for error, models, days in FAILURES if model in models and day in days]
        slow = any(first <= day <= last for first, last in SLOW.get(model, ()))
        worse = model == "residual" and 16 <= day <= 20
        kpis = (kpi("train_speed", 70 if slow else 100), kpi("train_acc", 0.7 if worse else 0.9))
        duty.job(model, *errors, sha=f"night{day}", trigger="schedule", kpis=() if errors else kpis)


def daytime(duty, day):
    errors = {6: ("cluster", RACE), 27: ("mac", NO_TOOL), 29: ("wheel", NO_WHEEL)}
    for pr in range(day * 10, day * 10 + 3):
        for name in ("cluster", "mac", "wheel"):
            duty.job(name, *([errors[day][1]] if errors.get(day, [""])[0] == name else []), pr=pr)
        duty.job("records", pr=pr, runner="ci-1")
        duty.job("records", *([SHORT_READ] if day >= 27 else []), pr=pr, runner="ci-2")
    if day == 27:
        duty.kpi_change("compile", "job_duration", cause="runner", runner="ce-1")
        for _ in range(3):
            duty.job("compile", TIMEOUT, trigger="schedule", runner="ce-1")
    if day == 28:
        duty.kpi_change("compile", "job_duration", 2, cause="runner", runner="ce-1", status="recovered")
        for _ in range(2):
            duty.job("compile", trigger="schedule", runner="ce-1")
        duty.job("old python", HANG, pr=280)
    if day == 29:
        duty.job("cluster", finding("one pull request's own crash", "crash"), pr=299)


def named(duty, words):
    (incident,) = [one for one in duty.incidents() if words in one.problem.title.en]
    return incident


@pytest.fixture(scope="module")
def month():
    duty = Duty(oncall=ONCALL.replace("2026-09-01T09", "2026-08-20T09"), now=at(-10, 0))
    rotation = duty.settings.rotations[0]

    def answer_pages():
        duty.pass_time(4 * MINUTE, 2 * MINUTE)
        for incident in duty.incidents():
            if incident.urgent and incident.status in UNATTENDED:
                duty.order(incident.id, "ack", on_duty(rotation, duty.now))

    for day in range(-9, 31):
        for hour, work in ((2, night), (3, None), (9, None), (10, None), (14, daytime), (16, None)):
            duty.wait(at(day, hour) - duty.now)
            if work and (day > 0 or work is night):
                work(duty, day)
            answer_pages()
        for error, verb, details in CONCLUSIONS.get(day, ()):
            duty.order(named(duty, error.text).id, verb, on_duty(rotation, duty.now), **details)
    return duty


def test_each_distinct_problem_is_one_incident(month):
    for error, models, _ in FAILURES:
        assert set(named(month, error.text).problem.jobs) == set(models)
    for error in (RACE, NO_TOOL, NO_WHEEL):
        assert named(month, error.text).problem.kind == "pull_requests"
    assert named(month, SHORT_READ.text).problem.runner == "ci-2"
    assert named(month, "ce-1").status == "resolved"
    assert named(month, HANG.text).status == "mitigated"
    assert named(month, "train_acc").problem.jobs == ("residual",)
    first, second = (one for one in month.incidents() if "train_speed" in one.problem.title.en)
    assert (set(first.problem.jobs), first.status) == ({"language", "detector"}, "resolved")
    assert set(second.problem.jobs) == set(SLOW) - {"detector"}
    assert (second.problem.last_good, second.problem.first_bad) == ("night24", "night25")
    assert len(month.incidents()) == len(FAILURES) + 9


def test_each_pages_whoever_is_on_duty_at_that_hour_once(month):
    members = ("oncall-a", "oncall-b", "oncall-c")
    pages = [(when, page) for when, page in month.delivered if page.action == "trigger"]
    assert all(page.person == members[int((when - at(1, 9)) // DAY) % 3] for when, page in pages)
    expected = [one.id for one in month.incidents() if HANG.text not in one.problem.title.en]
    # The crash of the 7th passed twice and came back.
    assert sorted(page.incident for _, page in pages) == sorted(
        [*expected, named(month, RANDOM_DEATH.text).id]
    )


def days_of_the_log(month, language):
    log = DutyLog(REPO, month.incidents(), month.settings.rotations[0], language, month.now)
    days = log.markdown(date(2026, 9, 5), date(2026, 9, 30)).split("\n## ")[1:]
    return {int(day[8:10]): day.split("### ") for day in days}


def test_the_log_has_the_same_facts_newest_day_first(month):
    days = days_of_the_log(month, "en")
    assert list(days) == list(range(30, 4, -1))
    assert days[5][1:] == ["CE problems\n\nNone.\n\n", "CI problems\n\nNone.\n"]
    assert "On duty: oncall-b, oncall-c from 09:00" in days[6][0]
    assert (
        "oncall-c resolved: The test now waits for its peers. ([fix](https://example.org/pull/250))"
        in days[6][2]
    )
    for error, models, nights in FAILURES:
        assert all(text in days[nights[0]][1] for text in (error.text, *models, "https://ci.example/jobs/"))
    assert NO_TOOL.text in days[27][2] and "`ci-2`" in days[27][2] and "`ce-1`" in days[27][1]
    assert "Switched off for now." in days[28][2]
    assert all("train_speed" in days[day][3] for day in (28, 29, 30))
    assert VECTOR.text in days[20][1] and VECTOR.text not in "".join(days[20][3:])
    assert "(mitigated, open for 2d 2h, oncall-b)" in days[30][3]
    assert any("mitigated (owner: oncall-b) until" in part for day in days.values() for part in day)


def test_the_log_can_be_in_chinese(month):
    head, models, checks, carried = days_of_the_log(month, "zh")[28]
    assert "值班人：oncall-c, oncall-a（09:00 起）" in head
    assert models.startswith("CE 问题") and f"错误：{GRAPH.text}" in models
    assert "临时处理" in checks and carried.startswith("遗留问题")
