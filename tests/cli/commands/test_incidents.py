"""The commands, against a real event log and no ClickHouse."""

import json
from datetime import UTC, datetime

import pytest

from firstfault.cli.main import dispatch
from firstfault.core.errors import InputError, Refused
from tests.support.gate_api import TOKENS
from tests.support.incident_api import incident_api
from tests.support.incidents import REPO, ROTATION


@pytest.fixture
def server(tmp_path, monkeypatch):
    with incident_api(tmp_path) as (url, incident):
        for name, value in {
            "SERVER": url,
            "REPO": REPO.name,
            "TOKEN": TOKENS["admin"],
            "HOST": REPO.host,
        }.items():
            monkeypatch.setenv(f"FIRSTFAULT_{name}", value)
        yield url, incident


def test_the_whole_life_cycle_from_the_command_line(server, capsys):
    def run(*arguments):
        assert dispatch(["incidents", *arguments]) == 0
        return capsys.readouterr().out

    _, incident = server
    assert run("list").startswith(incident)
    assert "acknowledged (admin)" in run("ack", incident)
    with pytest.raises(Refused, match="is acknowledged, and admin has it"):
        run("ack", incident)
    run("note", incident, "Bisecting.\n第二行")
    assert "mitigated (oncall-b)" in run(
        "mitigate", incident, "Off.", "--owner", "oncall-b", "--expires-in", "7d"
    )
    assert "mitigated (admin)" in run("take", incident)
    assert "open (oncall-c)" in run("reassign", incident, "--owner", "oncall-c", "Yours.")
    run("resolve", incident, "Reverted.", "--fix", "https://example.org/pull/8")
    assert run("list") == "No incidents.\n"
    (listed,) = json.loads(run("list", "--all", "--format", "json"))["incidents"]
    assert (listed["conclusion"]["by"], listed["conclusion"]["fix"]) == (
        "admin",
        "https://example.org/pull/8",
    )
    with pytest.raises(Refused, match="is resolved"):
        run("ack", incident)
    assert "reopened" in run("reopen", incident)
    shown = run("show", incident)
    assert all(
        text in shown for text in ("last good: 600d", "runbook: Revert", "note  admin  Bisecting. 第二行")
    )
    assert "\x1b" not in shown and "earlier conclusions:" in shown
    dispatch(["oncall", "log", "--lang", "zh"])
    assert "admin 解决: Reverted." in capsys.readouterr().out


def test_a_duty_log_that_cannot_be_had_is_explained(server):
    for wrong, reason in [
        ("since", "a day like"),
        ("lang", "choose from en, zh"),
        ("rotation", "choose from ci"),
    ]:
        with pytest.raises(InputError, match=reason):
            dispatch(["oncall", "log", f"--{wrong}", "nonsense"])
    with pytest.raises(InputError, match="1 to 366 days"):
        dispatch(["oncall", "log", "--since", "0001-01-01"])


def test_a_shift_is_changed_with_no_restart_and_who_agrees(server, capsys, monkeypatch, tmp_path):
    def run(*arguments):
        assert dispatch(["oncall", *arguments]) == 0
        return capsys.readouterr()

    monkeypatch.delenv("FIRSTFAULT_REPO")
    on_duty, _, following = run("who").out.splitlines()[:3]
    _, successor, _, handover = following.split()
    swap = run("swap", datetime.now(UTC).isoformat(), handover, "--reason", "A holiday.").out
    assert "(by admin; A holiday.)" in swap
    now = run("who").out
    assert now.startswith(f"{successor}\n") and f"next: {on_duty} at {handover}" in now and swap in now
    assert "withdrawn by admin" in run("withdraw", swap.split()[1].rstrip(":")).out
    assert run("who").out.startswith(f"{on_duty}\n")
    run("override", successor)
    assert run("who").out.startswith(f"{successor}\n")
    assert "Rotation: ci. Time zone: Asia/Shanghai." in run("log", "--repo", REPO.name).out

    monkeypatch.setenv("FIRSTFAULT_TOKEN", TOKENS["write"])
    with pytest.raises(Refused, match="needs the permission 'admin'"):
        run("override", on_duty)
    (config := tmp_path / "firstfault.toml").write_text(ROTATION)
    said = run("who", "--config", str(config))
    assert said.out.startswith(f"{on_duty}\n") and "without swaps and overrides" in said.err
