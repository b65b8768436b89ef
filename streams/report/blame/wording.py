"""Each kind of evidence, in both languages."""

from firstfault.core.events.blame import Hindsight
from firstfault.core.findings import Evidence, Words, as_code
from firstfault.core.quarantine import Entry
from firstfault.core.times import utc_time


def _evidence(kind: str, en: str, zh: str, url: str = "") -> Evidence:
    return Evidence(kind, Words(en, zh), url)


NO_HISTORY = _evidence(
    "no_history",
    "No recent passing run of this job on the base branch is known, so none was compared.",
    "未获取到该任务在基线分支上近期通过的记录，因此未作对比。",
)
GENERIC = _evidence(
    "generic",
    "The error says too little to be matched with other failures.",
    "错误信息过于笼统，无法与其他失败比对。",
)
LOOKS_TRANSIENT = _evidence(
    "looks_transient",
    "It looks like a passing fault of the machine or the network, but no other run confirms that.",
    "看起来是机器或网络的临时故障，但没有其他运行可以佐证。",
)
HARMLESS_FILES = _evidence(
    "harmless_files",
    "This change has only documents or configuration files, and the failure names none of them.",
    "本次改动只涉及文档或配置文件，且均未出现在报错中。",
)
FILES_UNKNOWN = _evidence(
    "files_unknown",
    "The files of this change could not be listed, so the failure may involve one of them.",
    "无法列出本次改动的文件，因此不能排除失败与其有关。",
)
LANDED_BEFORE = _evidence(
    "landed_before",
    "It has flaked elsewhere, but only since an earlier version of this change was merged.",
    "它在别处也偶发失败过，但都发生在本改动的早期版本合入之后。",
)
UNKNOWN_ERROR = _evidence(
    "seen_elsewhere",
    "The test flakes without this change, but no log shows that it does so with this error.",
    "该测试在不含本次改动时也会偶发失败，但没有日志表明当时是相同的错误。",
)
OTHER_ERROR = _evidence(
    "other_error",
    "The test is known to flake, but with another error.",
    "该测试已知会偶发失败，但当时的错误与本次不同。",
)
OTHER_VALUES = _evidence(
    "other_values",
    "The test is known to flake with this error, but not with values like these.",
    "该测试已知会因该错误偶发失败，但当时的数值与本次相差较大。",
)
UNSEEN = _evidence(
    "unseen",
    "No run without this change is known to have printed it or ended this way.",
    "在不含本次改动的运行中，未见过这样的输出或结束方式。",
)
PARTIAL_LOG = _evidence(
    "partial_log",
    "Part of the log is missing, and could hold another failure.",
    "部分日志缺失，其中可能还有其他失败。",
)
TRUNCATED = _evidence(
    "truncated",
    "Not all of the job's failures could be read with their errors, so there may be another.",
    "未能读出该任务的全部失败及其错误，可能还有其他失败。",
)
FLAKED_ONCE = _evidence(
    "flaked_once",
    "This has flaked only once, over a week ago, which is too little to go on.",
    "它仅在一周多以前偶发失败过一次，证据不足。",
)
QUARANTINED = _evidence(
    "quarantined",
    "The failure is quarantined, so its step passed in the CI.",
    "该失败已被隔离，因此该步骤在 CI 中显示为通过。",
)
_HINDSIGHT = {
    "rerun_passed": Words("The same commit passed on a rerun.", "同一提交重跑后通过。"),
    "rerun_failed": Words("A rerun failed in the same way.", "重跑后仍以相同方式失败。"),
    "base_broke": Words(
        "Once this was merged, the base branch failed in the same way.", "合入后，基线分支出现了相同的失败。"
    ),
}


def hindsight(outcome: Hindsight, url: str) -> Evidence:
    return Evidence(outcome, _HINDSIGHT[outcome], url)


def changed_file(path: str) -> Evidence:
    file = as_code(path)
    return _evidence(
        "changed_file",
        f"The failure involves {file}, which this change edits.",
        f"失败涉及本次改动的 {file}。",
    )


def new_failure(url: str) -> Evidence:
    return _evidence(
        "new", "It is new: the base branch passes this job.", "这是新出现的失败：基线分支上该任务通过。", url
    )


def not_on_base(url: str) -> Evidence:
    return _evidence(
        "new",
        "It is new: the base branch fails this job, but not with this error.",
        "这是新出现的失败：基线分支上该任务也失败，但没有这个错误。",
        url,
    )


def new_among(new: int, others: int, base: str | None) -> Evidence:
    """`base` is the branch on which all the others fail, if that is their excuse."""
    en = f"{new} new error{'s' * (new > 1)}; {others} other{'s' * (others > 1)}"
    zh = f"{new} 个新错误；另外 {others} 个"
    if base is None:
        verb = "are" if others > 1 else "is"
        return _evidence("new_among", f"{en} {verb} unrelated to this change.", f"{zh}与本次改动无关。")
    name = as_code(base).strip("`")
    return _evidence(
        "new_among",
        f"{en} also fail{'s' * (others == 1)} on {name or 'the base branch'}.",
        f"{zh}在 {name or '基线分支'} 上同样失败。",
    )


def base_fails(url: str) -> Evidence:
    return _evidence(
        "base_fails",
        "The base branch fails this job in the same way.",
        "基线分支上该任务也以相同方式失败。",
        url,
    )


def bad_runner(runner: str, jobs: int, url: str) -> Evidence:
    name = as_code(runner)
    return _evidence(
        "bad_runner",
        f"Runner {name} failed {_count(jobs, 'other job')} in the same way, while other runners pass.",
        f"Runner {name} 上其他改动的 {jobs} 个任务也以相同方式失败，而其他 runner 正常。",
        url,
    )


def outage(jobs: int, url: str) -> Evidence:
    return _evidence(
        "outage",
        f"Within the hour, the same fault hit {_count(jobs, 'job')} without this change.",
        f"一小时内，另有 {jobs} 个不含本次改动的任务遇到相同故障。",
        url,
    )


def known_flake(times: int, pr: int | None, url: str) -> Evidence:
    often = "once," if times == 1 else f"{times} times, last"
    where = Words("on a branch", "在分支上") if pr is None else Words(f"in pull request {pr}", f"在 PR {pr}")
    return _evidence(
        "known_flake",
        f"Without this change it has failed and then passed on the same commit {often} {where.en}.",
        f"在不含本次改动的提交上，它曾 {times} 次失败后重跑通过，最近一次{where.zh}。",
        url,
    )


def retried(jobs: int, url: str) -> Evidence:
    return _evidence(
        "retried",
        f"On the base branch it passed only on a retry in {_count(jobs, 'job')}.",
        f"在基线分支的 {jobs} 个任务中，它经任务内重试才通过。",
        url,
    )


def flake_rate(flakes: int, runs: int, low: float, high: float) -> Evidence:
    return _evidence(
        "flake_rate",
        f"It flaked in {flakes} of this job's last {runs} runs (95% interval {low:.1%} to {high:.1%}).",
        f"该任务最近 {runs} 次运行中偶发失败 {flakes} 次（95% 置信区间 {low:.1%} 至 {high:.1%}）。",
    )


def declared(entry: Entry) -> Evidence:
    owner, day = as_code(entry.owner), utc_time(entry.expires_at)[:10]
    return _evidence(
        "declared",
        f"It is in quarantine until {day}; its owner is {owner}.",
        f"它已被隔离，有效期至 {day}，负责人 {owner}。",
        entry.url,
    )


def too_often(times: int) -> Evidence:
    return _evidence(
        "too_often",
        f"It is known to flake, but {times} failures running are too many for chance.",
        f"它是已知的偶发失败，但连续失败 {times} 次已难以用偶然解释。",
    )


def repeated(times: int) -> Evidence:
    return _evidence(
        "repeated",
        f"This change has now failed in the same way {times} times running.",
        f"本次改动已连续 {times} 次以相同方式失败。",
    )


def seen_elsewhere(jobs: int, url: str) -> Evidence:
    return _evidence(
        "seen_elsewhere",
        f"This week it also failed {_count(jobs, 'job')} without this change, which is not proof of a flake.",
        f"一周内另有 {jobs} 个不含本次改动的任务出现相同失败，但尚不足以证明是偶发。",
        url,
    )


def other_values_elsewhere(url: str) -> Evidence:
    return _evidence(
        "other_values",
        "It also fails without this change, but not with values like these.",
        "不含本次改动时它也会失败，但当时的数值与本次相差较大。",
        url,
    )


def also_fails(what: str) -> Evidence:
    name = as_code(what[:160])
    return _evidence(
        "also_fails",
        f"This error alone would be excused, but nothing excuses {name} in the same job.",
        f"仅此错误本可排除，但同一任务中的 {name} 没有可排除的依据。",
    )


def ended_with(status: str) -> Words:
    return Words(f"The step ended with exit status {status}.", f"该步骤以退出码 {status} 结束。")


def printed(text: str) -> Words:
    line = as_code(text)
    return Words(f"The step also printed {line}.", f"该步骤还输出了 {line}。")


LOOK_THERE = Words(
    "Run the step's command locally, and see what it does at this point.",
    "请在本地运行该步骤的命令，检查它在此处的行为。",
)


def knock_on(step: str) -> Evidence:
    name = as_code(step)
    return _evidence("knock_on", f"It follows from the failure of {name}.", f"由 {name} 的失败连带导致。")


def _count(number: int, noun: str) -> str:
    return f"one {noun}" if number == 1 else f"{number} {noun}s"
