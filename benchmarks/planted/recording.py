"""Runs a planted failure's steps as GitHub's runner would, and keeps the log."""

import hashlib
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.planted.definitions import Plant, files

TRAINERS = Path(__file__).parents[2] / ".cache/trainers"
STEP_SECONDS = 300
SHELL = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail")


class NotAsPlantedError(Exception):
    """The program did not fail as its label says, so its log cannot be scored."""


def recorded(name: str, plant: Plant, cache: Path) -> Path:
    project = files(plant)
    key = hashlib.sha256(msgspec.json.encode([project, plant.run, plant.bare])).hexdigest()[:12]
    log = cache / f"{name}.{key}.log"
    if not log.exists():
        cache.mkdir(parents=True, exist_ok=True)
        output, failed = _run_job(plant, project, cache.resolve())
        if not failed:
            raise NotAsPlantedError(f"{name}: every step passed")
        log.write_bytes(output)
    if plant.cause.encode() not in log.read_bytes():
        raise NotAsPlantedError(f"{name}: {plant.cause!r} is not in {log}; delete that to run it again")
    return log


def _run_job(plant: Plant, project: dict[str, str], cache: Path) -> tuple[bytes, bool]:
    log, failed = b"", False
    with TemporaryDirectory() as temporary, socket.socket() as closed:
        home = Path(temporary)
        for name, text in project.items():
            (home / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
            (home / "lab" / name).write_text(text)
        closed.bind(("127.0.0.1", 0))  # ours, and never listening, so it refuses connections
        environment = _environment(home, cache) | {"DOWN": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        for script in plant.run:
            output, status = _run_step(script, home, environment)
            log += output if plant.bare else _framed(script.strip(), output, status)
            failed |= status != 0
    return log, failed


def _run_step(script: str, home: Path, environment: dict[str, str]) -> tuple[bytes, int]:
    (home / "step.sh").write_text(script)
    with (home / "output").open("w+b") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        command = [*SHELL, home / "step.sh"]
        step = subprocess.Popen(command, cwd=home / "lab", env=environment, start_new_session=True, **streams)
        try:
            status = step.wait(STEP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)  # the servers that it left running
        output.seek(0)
        return output.read(), status if status >= 0 else 128 - status


def _framed(script: str, output: bytes, status: int) -> bytes:
    commands = script.splitlines()
    head = [f"##[group]Run {commands[0]}", *(f"\x1b[36;1m{command}\x1b[0m" for command in commands)]
    head += [f"shell: /usr/bin/{' '.join(SHELL)} {{0}}", "##[endgroup]"]
    tail = [f"##[error]Process completed with exit code {status}."] if status else []
    lines = [*map(str.encode, head), *output.splitlines(), *map(str.encode, tail)]
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z ".encode()
    return b"".join(now + line + b"\n" for line in lines)


def _environment(home: Path, cache: Path) -> dict[str, str]:
    """Nothing is inherited, nothing leaves loopback, and nothing is installed outside the job's folder."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    return {
        "PATH": os.pathsep.join([str(TRAINERS / "bin"), str(Path(sys.executable).parent), os.defpath]),
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "CI": "true",
        "PORT": port,
        "UP": f"http://127.0.0.1:{port}",
        "TRAINERS": os.pathsep.join(map(str, TRAINERS.glob("lib/*/site-packages"))),
        "PYTHONUNBUFFERED": "1",
        "PYTHONPYCACHEPREFIX": str(cache / "bytecode"),  # halves the time that torch takes to import
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "OMP_NUM_THREADS": "1",
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "PIP_NO_INDEX": "1",
        "PIP_TARGET": str(home / "site"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_OFFLINE": "1",
    }
