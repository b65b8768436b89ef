"""A plain training loop, on one process or under a launcher."""

import argparse
import os
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from common import RANK, log, start
from model import Counting, Model


def main(options):
    config, group = start(), None
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        dist.barrier()
        group = dist.new_group(timeout=timedelta(seconds=8))
    torch.manual_seed(0)
    model = Model(config["width"])
    if options.resume:
        model.load_state_dict(torch.load(options.resume))
    loader = torch.utils.data.DataLoader(Counting(), batch_size=4, num_workers=config["workers"])
    for step, tokens in zip(range(1, config["steps"] + 1), loader, strict=False):
        loss = model(tokens)
        loss.backward()
        for weight in model.parameters():
            if group:
                dist.all_reduce(weight.grad, group=group)
            weight.data -= config["rate"] * weight.grad
        model.zero_grad()
        log.info("rank %d step %d/%d loss: %.4f", RANK, step, config["steps"], loss.item())
    if RANK == 0:
        options.output_dir.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), options.output_dir / "model.pt")
    if group:
        dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--output-dir", type=Path, default="out")
    parser.add_argument("--resume")
    main(parser.parse_args())
