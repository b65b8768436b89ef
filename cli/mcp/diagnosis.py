"""What an agent is told of a run: its summary, and each fault once, in the order of the comment."""

from firstfault.core.findings import excerpt_window
from firstfault.core.identity import FAILED
from firstfault.core.losses import PASSING
from firstfault.streams.report.summary.json_types import FaultJson, FindingJson, JobJson, RunJson

_EXCERPT_LINES = 12
_FEW = 3

Lists = dict[str, list[object]]


def overview(run: RunJson) -> dict[str, object]:
    """Its counts are of all jobs, whatever the lists leave out."""
    summary, jobs = run["summary"], run["jobs"]
    return {
        "standing": summary["standing"],
        "headlines": summary["headlines"],
        "causes": summary["causes"],
        "jobs": summary["results"],
        "unsettled_jobs": sum(not job["settled"] for job in jobs),
        "jobs_with_lines_missing": sum(job["partial"] for job in jobs),
        "jobs_with_files_unread": sum("unread" in job for job in jobs),
        "failed_test_count": sum(job["failed_test_count"] for job in jobs),
        "loss_checks": summary["losses"],
    }


def details(run: RunJson, /, **where: str) -> Lists:
    """`where` is added to each fault and loss check."""
    jobs = run["jobs"]
    found = {finding["id"]: (job, finding) for job in jobs for finding in job["findings"][::-1]}
    changed = {one["finding"]: one for one in run["summary"]["changed_lines"]}
    return {
        "faults": [
            {**where, **_fault(fault, *found[fault["finding"]])}
            | ({"changed_lines": changed[fault["finding"]]} if fault["finding"] in changed else {})
            for fault in run["summary"]["faults"]
        ],
        "failed_loss_checks": [
            {**where, "job": job["name"], **check}
            for job in jobs
            for check in job["loss_checks"]
            if check["verdict"] not in PASSING
        ],
        "failed_jobs": [job["name"] for job in jobs if job["result"] in FAILED],
        "failed_tests": list(dict.fromkeys(test for job in jobs for test in job["failed_tests"])),
    }


def _fault(fault: FaultJson, job: JobJson, finding: FindingJson) -> dict[str, object]:
    _, window = excerpt_window(finding["excerpt"], finding["text"], _EXCERPT_LINES)
    return {
        "finding": finding["id"],
        "job": job["name"],
        "job_result": job["result"],
        "step": finding["step"],
        "rank": finding["rank"],
        "struck": fault["struck"],
        "took_down": fault["took_down"],
        "category": finding["category"],
        "cause": finding["cause"],
        "path": finding["source"],
        "line": finding["line"],
        "text": finding["text"],
        "excerpt": [finding["excerpt"][n] for n in window],
        "own_code": finding["own_code"][:_FEW],
        "blame": finding["blame"],
        "evidence": [evidence["text"] for evidence in finding["evidence"][:_FEW]],
        "rerun_may_pass": finding["transient"],
        "advice": finding["advice"],
        "reproduce": finding["reproduce"],
        "signature": finding["signature"],
    }
