"""A launcher for tests: the real SiT task, which also records its batches or misbehaves.

PROBE_DIR receives what each rank saw. PROBE_FAULT is `nan`, `hang` or `slow`.
"""

import json
import os
import time
from pathlib import Path

import torch

from thermalgen.cli.shell import run
from thermalgen.cli.train import train_sit
from thermalgen.tasks.catalogue import TASKS
from thermalgen.tasks.sit import SitRecipe, SitTask


class Probe(SitTask):
    calls = 0

    def losses(self, model, batch):
        self.calls += 1
        rank, fault = int(os.environ.get("RANK", 0)), os.environ.get("PROBE_FAULT")
        if "PROBE_DIR" in os.environ:
            seen = {
                name: batch[name].float().flatten(1).sum(1).tolist() for name in ("rgb", "noise")
            }
            with Path(os.environ["PROBE_DIR"], f"rank{rank}.jsonl").open("a") as file:
                file.write(json.dumps(seen) + "\n")
        if fault == "slow":
            time.sleep(0.2)
        if rank == 1 and self.calls == 3:
            if fault == "nan":
                batch["noise"][0] = torch.nan
            if fault == "hang":
                time.sleep(600)
        return super().losses(model, batch)


if __name__ == "__main__":
    TASKS["sit"] = SitRecipe, Probe
    run(train_sit)
