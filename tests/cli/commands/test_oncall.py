import pytest

from tests.support.commands import firstfault
from tests.support.pager_pages import ROTATION
from tests.support.pager_servers import TOKEN, DingTalk, Slack, WeCom


@pytest.fixture
def oncall(tmp_path):
    def run(toml, *arguments, env=None):
        (tmp_path / "settings.toml").write_text(toml)
        return firstfault("oncall", *arguments, "--config", tmp_path / "settings.toml", env=env)

    return run


def test_who_prints_the_person_first_and_reads_a_bare_time_as_the_rotations(oncall):
    done = oncall(ROTATION, "who", "--at", "2026-09-02T09:59", env={"TZ": "America/New_York"})
    assert done.stdout.splitlines() == [
        "oncall-a",
        "rotation: ci",
        "next: oncall-b at 2026-09-02T10:00:00+08:00",
        "escalation: oncall-a, oncall-b, oncall-c",
    ]


def test_who_takes_a_rotation_and_needs_no_secret(oncall):
    toml = ROTATION + ROTATION.replace('"ci"', '"gpu"').replace("oncall", "gpu")
    toml += '[[channels]]\nname = "chat"\ntype = "slack"\nurl_env = "NOT_SET"'
    done = oncall(toml, "who", "--rotation", "gpu", "--at", "2026-09-02T02:00:00Z")
    assert done.stdout.splitlines()[0] == "gpu-b"


@pytest.mark.parametrize(
    ("toml", "arguments", "cause"),
    [
        (ROTATION, ["who", "--at", "2026-08-01"], "starts at 2026-09-01T10:00:00+08:00"),
        (ROTATION, ["who", "--at", "noon"], "not 'noon'"),
        (ROTATION, ["who", "--rotation", "gpu"], "choose from ci"),
        ("", ["who"], "no [[rotations]]"),
        (ROTATION, ["test"], "no [[channels]]"),
    ],
)
def test_a_question_with_no_answer_is_bad_usage(oncall, toml, arguments, cause):
    done = oncall(toml, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_test_page_says_what_happened_on_each_channel(oncall, paging_service):
    services = slack, dingtalk, _ = [paging_service(kind) for kind in (Slack, DingTalk, WeCom)]
    toml = "".join(service.toml() for service in services) + ROTATION.replace(', "oncall-b", "oncall-c"', "")
    toml += '[[people]]\nname = "oncall-a"\nids.slack = "U1"'
    env = slack.environ() | dingtalk.environ() | {"dingtalk_SECRET": "wrong"}
    done = oncall(toml, "test", env=env)
    assert (done.returncode, slack.mentioned) == (1, ["U1"])
    first, second, third = done.stdout.splitlines()
    assert first == "slack: delivered for oncall-a"
    assert second == "dingtalk: failed for oncall-a: DingTalk answered error 310000: sign not match"
    assert "wecom_URL, which is not set" in third
    assert TOKEN not in done.stdout + done.stderr
    assert oncall(toml, "test", "--channel", "dingtalk", env=dingtalk.environ()).returncode == 0
