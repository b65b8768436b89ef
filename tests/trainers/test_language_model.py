"""A real server and a tiny model. This shows that the guards hold, and nothing of the answers' quality."""

import os
import socket
import subprocess

import httpx
import pytest
from msgspec.structs import replace

from firstfault.cli.doctor.model import check_model
from firstfault.cli.doctor.results import Level
from firstfault.core.settings.model import ModelSettings
from firstfault.sinks.model.chat import Chat
from firstfault.sinks.model.sender import ask_model
from tests.support.changes import question
from tests.support.commands import eventually
from tests.support.http import Recorder
from tests.support.programs import missing
from tests.trainers.conftest import PYTHON

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def settings():
    if not PYTHON.exists():
        missing("needs the trainers; run `make test-trainers`")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [PYTHON, "-m", "transformers.cli.transformers", "serve", NAME]
    flags = ["--host=127.0.0.1", f"--port={port}", "--device=cpu", "--dtype=float32", "--default-seed=0"]

    def is_up():
        assert server.poll() is None
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen([*serve, *flags], env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            eventually(is_up, "the model's download and its server", timeout=600)
            yield ModelSettings(
                url=f"http://127.0.0.1:{port}/v1", name=NAME, timeout=300, max_output_tokens=30
            )
        finally:
            server.terminate()


class Overheard(Chat):
    """The model is too small to explain anything. Told to repeat a sentence, it reaches each check."""

    def __init__(self, settings, sentence):
        super().__init__(settings, {})
        self.prompt = sentence and (
            "Repeat the user's sentence exactly.",
            f"Repeat this sentence: {sentence}",
        )

    def complete(self, instructions, text, max_tokens):
        self.reply = super().complete(*(self.prompt or (instructions, text)), max_tokens)
        return self.reply


def ask(settings, sentence=None, language="en"):
    """Return what the model said, and what was published."""
    chat, recorder = Overheard(settings, sentence), Recorder()
    ask_model(chat, recorder, question(language=language), "")
    return chat.reply.text, [answer.text for answer in recorder.events]


def test_doctor_finds_it(settings):
    assert [result.level for result in check_model(settings, {})] == [Level.OK]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_what_it_makes_of_the_real_question_is_dropped(settings, language):
    said, published = ask(settings, language=language)
    assert said
    assert published == []


def test_a_true_citation_is_published(settings):
    sentence = "The bug is at nets/train.py:17."
    assert ask(settings, sentence) == (sentence, [sentence])


@pytest.mark.parametrize(
    ("sentence", "most", "reason"),
    [
        ("The bug is at nets/train.py:99.", 30, "was not shown"),
        ("Ask @reviewer-a about nets/train.py:17.", 30, "a mention"),
        ("The bug is at nets/train.py:17.", 3, "cut off"),
    ],
)
def test_an_invented_line_a_mention_and_half_an_answer_are_dropped(settings, caplog, sentence, most, reason):
    assert ask(replace(settings, max_output_tokens=most), sentence)[1] == []
    assert reason in caplog.text
