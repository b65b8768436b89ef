"""deploy/compose.yaml without an engine: its commands, settings and health checks, as local processes.

Only addresses, folders and Prometheus's pace are changed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import FIRSTFAULT, LONG_PAUSE, clean_environment, eventually, free_port
from tests.support.kafka_broker import NoBroker, java_command
from tests.support.programs import ROOT, missing, program, succeeds


def copy_of_deploy(folder):
    """Without the secrets of a deployment that runs from this checkout."""
    return shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("*.env"))


def compose_config(deploy, **variables):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=deploy, env=variables, capture_output=True, text=True)


def image_health_check():
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    python, *arguments = json.loads(re.search(r"^HEALTHCHECK .*? CMD (.*)", text, re.MULTILINE)[1])
    assert python == "python"
    return [sys.executable, *arguments]


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.deploy, self.processes = folder, copy_of_deploy(folder), {}
        succeeds(self.deploy / "make-secrets.sh")
        self.services = json.loads(compose_config(self.deploy).stdout)["services"]
        self.ports = {name: free_port() for name in (*self.services, "controller")}

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def local(self, text):
        ports = {"9092": "kafka", "9094": "controller", "8123": "clickhouse", "9090": "prometheus"}
        for port, name in (ports | {"9093": "alertmanager", "8470": "server"}).items():
            here = self.ports[name]
            text = re.sub(rf"(\b{name}|127\.0\.0\.1|(?<=//)):{port}\b", f"127.0.0.1:{here}", text)
            text = text.replace(f"127.0.0.1/{port}", f"127.0.0.1/{here}")
        return text.replace("0.0.0.0", "127.0.0.1")

    def mounted(self, name, text):
        for volume in self.services[name]["volumes"]:
            source = volume["source"] if volume["type"] == "bind" else str(self.folder / volume["source"])
            text = re.sub(rf"(^|=){volume['target']}", rf"\g<1>{source}", text)
        return self.local(text)

    def environment(self, name):
        given = self.services[name].get("environment", {})
        own = {key: self.mounted(name, value) for key, value in given.items()}
        return clean_environment(**own, FIRSTFAULT_PORT=str(self.ports[name]))

    def healthy(self, name):
        given = self.services[name].get("healthcheck")
        command = [self.local(word) for word in given["test"][1:]] if given else image_health_check()
        return subprocess.run(command, env=self.environment(name), capture_output=True).returncode == 0

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def up(self):
        program("wget")
        self._start_monitoring()
        self._start_kafka()
        password = self.services["clickhouse"]["environment"]["CLICKHOUSE_PASSWORD"]
        self.clickhouse = self.enter_context(closing(FrontServer(self.folder / "clickhouse", password)))
        self.ports["clickhouse"] = int(self.clickhouse.url.rpartition(":")[2])
        self.clickhouse.start()
        settings = self.deploy / "settings/firstfault.toml"
        settings.write_text(self.local(settings.read_text()))
        for name in ("server", "worker"):
            self._wait(*self.services[name]["depends_on"])
            self._start(name, FIRSTFAULT)
        self._wait("server", "worker", "prometheus", "alertmanager")

    def _start_kafka(self):
        try:
            java = java_command()
        except NoBroker as reason:
            missing(str(reason))
        # The image's own step, which turns KAFKA_* into properties and formats the volume.
        configs = {name: self.folder / f"{name}-configs" for name in ("default", "mounted", "final")}
        for folder in configs.values():
            folder.mkdir()
        for name in ("server.properties", "log4j2.yaml", "tools-log4j2.yaml"):
            (configs["default"] / name).touch()
        flags = [word for name, folder in configs.items() for word in (f"--{name}-configs-dir", folder)]
        succeeds(*java, "kafka.docker.KafkaDockerWrapper", "setup", *flags, env=self.environment("kafka"))
        self._start("kafka", *java, "kafka.Kafka", configs["final"] / "server.properties")

    def _start_monitoring(self):
        file = self.deploy / "prometheus/prometheus.yml"
        config = yaml.safe_load(self.local(file.read_text()))
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        (job,) = config["scrape_configs"]
        for name in job.pop("dns_sd_configs")[0]["names"]:
            job["static_configs"].append({"targets": [f"127.0.0.1:{self.ports[name]}"]})
        file.write_text(yaml.safe_dump(config))
        for name, *others in (["prometheus"], ["alertmanager", "prometheus-alertmanager"]):
            self._start(name, program(name, *others), f"--web.listen-address=127.0.0.1:{self.ports[name]}")

    def _start(self, name, *command):
        arguments = [self.mounted(name, word) for word in self.services[name]["command"] or ()]
        home = self.folder / f"{name}-home"
        home.mkdir()
        with (self.folder / f"{name}.log").open("wb") as log:
            process = self.processes[name] = subprocess.Popen(
                [*command, *arguments], cwd=home, env=self.environment(name), stdout=log, stderr=log
            )
        self.callback(process.wait)
        self.callback(process.kill)

    def _wait(self, *names):
        def ready(name):
            process = self.processes.get(name)
            assert not process or process.poll() is None, self.output(name)[-4000:]
            return self.healthy(name)

        for name in names:
            eventually(lambda name=name: ready(name), f"{name} to be healthy", timeout=200, pause=LONG_PAUSE)


def runner_path(folder):
    """A PATH with firstfault, and a `docker` whose `exec` runs the command right here."""
    folder.mkdir()
    (folder / "docker").write_text('#!/bin/sh\n[ "$1" = exec ] || exit 0\nshift 2\nexec "$@"\n')
    (folder / "docker").chmod(0o755)
    return os.pathsep.join([str(folder), str(Path(FIRSTFAULT).parent), os.environ["PATH"]])
