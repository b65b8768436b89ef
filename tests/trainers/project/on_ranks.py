"""A tiny data-parallel training for torchrun, in which rank 1 goes wrong as the argument says."""

import subprocess
import sys
import time

import torch
from torch import distributed

fault, scaled = sys.argv[1], sys.argv[1] == "overflow"
distributed.init_process_group("gloo")
rank = distributed.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**32, enabled=scaled)


def wait_for_data():
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    time.sleep(600)


for step in range(1, 100 if scaled else 10_000):
    inputs = torch.randn(16, 8)
    if (rank, step, fault) == (1, 10, "nan"):
        inputs[0] = torch.nan
    if (rank, step, fault) == (1, 10, "hang"):
        wait_for_data()
    with torch.autocast("cpu", torch.float16, enabled=scaled):
        loss = (model(inputs) - 1).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
    if rank == 0:
        # Some loops print the loss as it is scaled, in fp16.
        shown = scaler.scale(loss).half() if scaled else loss
        print(f"step {step} loss {shown.item():.4f} grad_norm {norm:.3f} scale {scaler.get_scale()}")
    scaler.step(optimizer)
    scaler.update()
    time.sleep(0.05)
distributed.destroy_process_group()
