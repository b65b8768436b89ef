"""A pretend training script for the demo. It prints what a two-rank PyTorch job would.

python examples/train.py STAGE LOSSES CHECKPOINTS [--bad-sample]

LOSSES is a file with a step and its loss on each line.
"""

import sys
import time
from pathlib import Path

NEEDS = {"sft": "pretrain", "lora": "sft", "dpo": "sft"}
BAD_STEP = 28

WORKER_CRASH = """\
Traceback (most recent call last):
  File "/workspace/train.py", line 88, in <module>
    for batch in loader:
  File "/opt/venv/lib/python3.11/site-packages/torch/_utils.py", line 733, in reraise
    raise exception
KeyError: Caught KeyError in DataLoader worker process 0.
Original Traceback (most recent call last):
  File "/opt/venv/lib/python3.11/site-packages/torch/utils/data/_utils/worker.py", line 349, in _worker_loop
    data = fetcher.fetch(index)
  File "/workspace/data/chat.py", line 52, in __getitem__
    turns = record["messages"]
KeyError: 'messages'"""

NO_CHECKPOINT = """\
Traceback (most recent call last):
  File "/workspace/train.py", line 61, in <module>
    config = json.load(open(checkpoint / "config.json"))
FileNotFoundError: [Errno 2] No such file or directory: '/workspace/checkpoints/{stage}/config.json'"""


def say(text: str, pause: float = 0.0) -> None:
    print(text, flush=True)
    time.sleep(pause)


def train(stage: str, losses: Path, checkpoints: Path, bad_sample: bool) -> int:
    say(f"output_dir: /workspace/checkpoints/{stage}")
    if stage in NEEDS and not (checkpoints / NEEDS[stage]).exists():
        say(NO_CHECKPOINT.format(stage=NEEDS[stage]))
        return 1
    is_doomed = bad_sample and stage == "sft"
    for step, loss in map(str.split, losses.read_text().splitlines()):
        # The part that is worth watching takes its time.
        say(f"loss: {loss}, learning_rate: 0.0001, global_step: {step}", pause=0.1 if is_doomed else 0)
        if is_doomed and int(step) == BAD_STEP:
            # The other rank waits for this one until the launcher gives up.
            say("\n".join(f"[rank1]: {line}" for line in WORKER_CRASH.splitlines()), pause=3)
            say("Sending process 4242 closing signal SIGTERM")
            return 1
    (checkpoints / stage).mkdir(exist_ok=True)
    say(f"Saving model checkpoint to /workspace/checkpoints/{stage}")
    return 0


if __name__ == "__main__":
    sys.exit(train(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), "--bad-sample" in sys.argv))
