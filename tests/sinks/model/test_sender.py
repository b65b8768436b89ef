import pytest

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.settings.root import parse_settings
from firstfault.sinks.model.chat import Chat
from firstfault.sinks.model.sender import ask_model
from tests.support.changes import ANSWER, FAILURE, PATCH, question
from tests.support.http import Recorder
from tests.support.model_fixtures import KEY, error


def ask(model, asked=None, **environ):
    chat, recorder = Chat(parse_settings(model.settings(), "").model, model.environ | environ), Recorder()
    ask_model(chat, recorder, asked or question(), "")
    return [answer.text for answer in recorder.events]


@pytest.mark.parametrize(
    "answer",
    [
        ANSWER,
        "At train.py:17-18 the key changed, e.g. `load_config()` lacks it, i.e. line 17 fails.",
        "`main()` at nets/train.py:41 reaches nets/train.py:17 and raises `KeyError: 'hidden_size'`.",
    ],
)
def test_an_answer_that_cites_what_it_was_shown_is_published(model, answer):
    model.says(f"<think>Is it other.py:3?</think>\n{answer}\n")
    assert ask(model) == [answer]
    assert model.requests[0]["max_completion_tokens"] == 1000


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (None, "empty"),
        ("NONE", "cites no line"),
        ("It fails at nets/train.py:41.", "cites no line"),
        ("It fails at nets/train.py:99.", "'nets/train.py:99'"),
        ("It fails at nets/train.py:17-99.", "'nets/train.py:17-99'"),
        ("It fails at vision/train.py:17.", "'vision/train.py:17'"),
        ("It fails at rain.py:17.", "'rain.py:17'"),
        (f"{ANSWER} See line 99.", "'line 99'"),
        (f"{ANSWER} See lines 17 and 99.", "'lines 17 and 99'"),
        (f"{ANSWER} Add it to config.yaml.", "'config.yaml'"),
        (f"{ANSWER} Add it to a.c.", "'a.c'"),
        (f"{ANSWER} Add it to docker/Dockerfile.", "'docker/Dockerfile'"),
        (f"{ANSWER} It calls `read_width`.", "'read_width'"),
        (f"{ANSWER} Ask @reviewer-a.", "a mention"),
        (f"{ANSWER} See https://docs.example/a.", "a link"),
        (f"{ANSWER} See #12.", "a link"),
        (f"{ANSWER} ```", "markup"),
        ("改动 nets/train.py:17 读取了不存在的键。", "another language"),
        (ANSWER * 20, "longer"),
    ],
)
def test_any_other_is_dropped_with_its_reason(model, caplog, answer, reason):
    model.says(answer)
    assert ask(model) == []
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("answer", "count"),
    [("改动nets/train.py:17即第17行。", 1), ("改动nets/train.py:17即第 99 行。", 0), (ANSWER, 0)],
)
def test_chinese_is_checked_too(model, answer, count):
    model.says(answer)
    assert len(ask(model, question(language="zh"))) == count


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_an_answer_that_was_cut_off_is_dropped(model, reason):
    model.says(ANSWER)
    model.finish_reason = reason
    assert ask(model) == []


def test_what_could_be_a_secret_is_not_sent(model):
    unnamed = "Zq8vK2mXw9Lr4TnB7cYd1HsJ6fGp3AeU"
    ask(model, question(f"{FAILURE}sent {unnamed}\n", patch=f'{PATCH}\n+    connect("{unnamed}")'))
    shown = model.requests[0]["messages"][1]["content"]
    assert "KeyError" in shown
    assert "connect(" in shown
    assert unnamed not in shown


def test_errors_say_whether_to_try_again_and_never_hold_the_key(model):
    model.failures = [
        error(429, "Rate limit reached", headers={"Retry-After": "20"}),
        (200, {"choices": []}, {}),
    ]
    with pytest.raises(Unavailable, match="Rate limit") as busy:
        ask(model)
    assert busy.value.retry_after == 20
    with pytest.raises(Refused, match="did not answer with a chat completion"):
        ask(model)
    with pytest.raises(Refused, match=r"401.*Incorrect API key") as refused:
        ask(model, MODEL_KEY=f"{KEY}-old")
    assert KEY not in str(refused.value)
    with pytest.raises(InputError, match=r"model\.key_env"):
        ask(model, MODEL_KEY="")
