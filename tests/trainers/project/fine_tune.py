"""One stage of a chain of fine-tunings. Like any real one, it never prints its output folder."""

import argparse

import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Chats(torch.utils.data.Dataset):
    rows = [{"messages": [1, 2, 3, 4]}] * 7 + [{"text": [1, 2, 3, 4]}]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        tokens = torch.tensor(self.rows[index]["messages"])
        return {"input_ids": tokens, "labels": tokens}


parser = argparse.ArgumentParser()
parser.add_argument("--init")
parser.add_argument("--heads", type=int, default=2)
parser.add_argument("--output_dir")
args = parser.parse_args()
config = GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=args.heads, bos_token_id=0, eos_token_id=0)
model = AutoModelForCausalLM.from_pretrained(args.init) if args.init else GPT2LMHeadModel(config)
settings = {"per_device_train_batch_size": 2, "dataloader_num_workers": 1, "use_cpu": True}
trainer = Trainer(model, TrainingArguments(args.output_dir, **settings), train_dataset=Chats())
trainer.train()
trainer.save_model()
