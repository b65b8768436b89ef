import pytest

from firstfault.core.text.command_paths import CommandPaths, command_paths


@pytest.mark.parametrize(
    ("script", "outputs", "inputs"),
    [
        ("python tools/train.py --init out/sft --out out/lora", ["out/lora"], ["out/sft"]),
        ("torchrun train.py \\\n  --output_dir=./out/sft/ --lr 0.1", ["./out/sft"], []),
        ('train --save-dir "$RUNNER_TEMP/sft" --model base', ["sft"], ["base"]),
        ("train --out ${{ runner.temp }}/sft; ls", ["sft"], []),
        ("fit trainer.default_root_dir=runs/a +save_path=b", ["runs/a", "b"], []),
        ("OUTPUT_DIR=out/a bash -c 'train -o out/b'", ["out/a", "out/b"], []),
        ("train --overwrite_output_dir run.yaml --timeout 60 --layout nchw --save True", [], []),
        ("train --output_dir $OUT --save_steps 5 --out runs/$NAME", [], []),
        ("train --resume_output_dir out/old --data_root_dir /data/a", [], ["out/old", "/data/a"]),
        ("train --token *** --out out/***", [], []),
    ],
)
def test_a_commands_flags_tell_what_it_writes_from_what_it_loads(script, outputs, inputs):
    assert command_paths(script) == CommandPaths(tuple(outputs), tuple(inputs))
