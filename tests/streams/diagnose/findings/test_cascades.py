import pytest

from tests.support.marked_logs import concluded, read_marked

CRASH = "\n\n▶5 ValueError: bad sample"


def wants(path):
    return f"▶9 OSError: {path} does not appear to have a file named config.json."


def causes(depends_on=None, scripts=None, **steps):
    scripts = scripts or {}
    streams = [
        read_marked(
            log, step=step, result="failure" if "▶" in log else "success", script=scripts.get(step, "")
        )
        for step, log in steps.items()
    ]
    findings = concluded(*streams, depends_on=depends_on)
    assert all((finding.role == "knock_on") == bool(finding.caused_by) for finding in findings)
    return [(finding.step, finding.caused_by) for finding in findings]


@pytest.mark.parametrize(
    ("announced", "wanted"),
    [
        ("output_dir   : /w/out/sft", wants("/w/out/sft")),
        ("+ python run.py --output_dir ./out/sft/", wants("/w/out/sft/checkpoint-10")),
        ("Saving model checkpoint to /w/out/sft/checkpoint-10", wants("out/sft")),
        ("make: *** [Makefile:4: build/app] Error 1", "▶9 bash: ./build/app: No such file or directory"),
        ("FAILED: lib/ops.so", "▶9 FileNotFoundError: [Errno 2] No such file or directory: '/w/lib/ops.so'"),
        ("building", "▶9 ##[error]No files were found with the provided path: dist/*.whl."),
    ],
)
def test_a_step_that_misses_what_a_failed_step_was_to_write_is_a_knock_on(announced, wanted):
    assert causes(first=announced + CRASH, second=wanted) == [("first", None), ("second", "first")]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("output_dir: /w/out/sft" + CRASH, wants("/w/out/sft_v2")),
        ("output_dir: /w/out/sft" + CRASH, wants("/cache/out/sft")),
        ("output_dir: /workspace" + CRASH, wants("/workspace/models/base")),
        ("output_dir: /w/out/sft" + CRASH, "loading /w/out/sft\n\n▶9 KeyError: 'lr'"),
        ("reading /w/out/sft" + CRASH, wants("/w/out/sft")),
        ("output_dir: /w/out/sft", wants("/w/out/sft")),
        ("output_dir: /w/out/sft\n\n▶5 Check Failed!", wants("/w/out/sft")),
        (wants("/w/out/base"), wants("/w/out/base")),
    ],
)
def test_unrelated_failures_are_not_linked(first, second):
    assert ("second", None) in causes(first=first, second=second)


def test_a_later_step_is_never_the_cause():
    assert causes(first=wants("/w/out/a"), second="output_dir: /w/out/a" + CRASH)[0] == ("first", None)


def test_a_passing_step_that_shares_the_folder_does_not_hide_the_failed_one():
    writes = "output_dir: /w/out/sft"
    assert causes(sft=writes + CRASH, cp=writes, lora=wants("/w/out/sft"))[1] == ("lora", "sft")


def test_a_chain_leads_back_to_its_first_fault():
    steps = {"pt": "output_dir: /w/out/pt" + CRASH, "sft": wants("/w/out/pt"), "lora": wants("/w/out/sft")}
    assert causes(scripts={"sft": "train --out out/sft"}, **steps, beside=wants("/w/out/base")) == [
        ("pt", None),
        ("beside", None),
        ("sft", "pt"),
        ("lora", "pt"),
    ]


OFFLINE = "▶9 OSError: We couldn't connect to 'https://huggingface.co' to load the files"


@pytest.mark.parametrize(
    ("script", "log", "cause"),
    [
        ("", "▶9 AssertionError: the adapter out/sft/adapter.bin was not found", "sft"),
        ("", "▶9 FileExistsError: out/sft is in use", None),
        ("train --init out/sft", OFFLINE, "sft"),
        ("", "▶9 HTTPError: 401 Client Error: https://huggingface.co/out/sft/resolve/main/a.json", "sft"),
        (
            "train --init out/sft",
            "▶9 HTTPError: 401: https://huggingface.co/org/base/resolve/main/a.json",
            None,
        ),
        ("train --init out/sft", "▶9 ImportError: cannot import name 'a' from 'huggingface_hub'", None),
        ("train --init org/base --out out/lora", OFFLINE, None),
        ("train --init out/sft", "▶9 KeyError: 'lr'", None),
    ],
)
def test_the_commands_name_what_the_steps_write_and_load(script, log, cause):
    scripts = {"sft": "train --output_dir=out/sft", "lora": script}
    assert causes(scripts=scripts, sft=CRASH, lora=log) == [("sft", None), ("lora", cause)]


def test_the_step_that_failed_first_leads_unless_it_does_not_say_why():
    assert causes(a="▶5 KeyError: 'a'", b="▶9 TypeError: b")[0] == ("a", None)
    assert causes(a="▶1 done", b="▶9 TypeError: b")[0] == ("b", None)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (CRASH, "▶9 KeyError: 'lr'", "first"),
        (CRASH, "▶9 OSError: No space left on device", None),
        (CRASH, "▶9 curl: (6) Could not resolve host: example.org", None),
        ("▶5 Check Failed!", "▶9 KeyError: 'lr'", None),
        ("all good", "▶9 KeyError: 'lr'", None),
    ],
)
def test_a_declared_dependency_needs_no_evidence_but_explains_no_machine_fault(first, second, cause):
    assert ("second", cause) in causes({"second": ["first"]}, first=first, second=second)


def test_a_knock_on_says_which_step_to_fix():
    streams = (
        read_marked("output_dir: /w/out/a" + CRASH, step="sft"),
        read_marked(wants("/w/out/a"), step="dpo"),
    )
    advice = concluded(*streams)[1].advice
    assert "`sft`" in advice.en and "`sft`" in advice.zh
