"""The transformers Trainer."""

from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments

from common import start
from model import Counting

defaults = HfArgumentParser(TrainingArguments)
defaults.set_defaults(output_dir="out", max_steps=12, logging_steps=1, use_cpu=True, report_to="none")
[arguments] = defaults.parse_args_into_dataclasses()
start()
sizes = {"vocab_size": 32, "n_positions": 8, "n_embd": 16, "n_layer": 1, "n_head": 2}
model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
rows = [{"input_ids": Counting()[index], "labels": Counting()[index]} for index in range(96)]
trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:8])
trainer.train(arguments.resume_from_checkpoint)
trainer.save_model()
