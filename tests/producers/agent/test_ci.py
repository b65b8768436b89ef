import pytest

from firstfault.core.settings.github import GitHubSettings
from firstfault.producers.agent.ci import detect


@pytest.mark.parametrize("server", ["https://git.example", "https://git.example:8443"])
def test_a_runner_names_an_enterprise_server_as_its_webhooks_do(server):
    runner = {"GITHUB_SERVER_URL": server, "GITHUB_REPOSITORY": "acme/trainer", "GITHUB_RUN_ID": "41"}
    found = detect({"GITHUB_ACTIONS": "true", **runner})
    assert found.host == GitHubSettings(api_url=f"{server}/api/v3").repository_host
    assert found.run_url == f"{server}/acme/trainer/actions/runs/41"
