"""What Accelerate and torchrun make of the shipped files on a machine with GPUs."""

import pytest
import torch
from accelerate.commands import launch
from torch.distributed import run

from tests.support import ROOT


@pytest.mark.parametrize("backend", ["ddp", "zero1", "zero2", "zero3"])
def test_a_config_starts_a_rank_on_every_gpu(backend, monkeypatch):
    started = []

    def torchrun(options):
        with monkeypatch.context() as machine:
            machine.setattr(torch.cuda, "is_available", lambda: True)
            machine.setattr(torch.cuda, "device_count", lambda: 8)
            started.append(run.config_from_args(options)[0].nproc_per_node)

    monkeypatch.setattr(run, "run", torchrun)
    words = ["--config_file", str(ROOT / f"configs/accelerate/{backend}.yaml"), "train.py"]
    launch.launch_command(launch.launch_command_parser().parse_args(words))
    assert started == [8]
