"""Replaying a function's GPU kernels as a CUDA graph. At small batches, launching them one by one
takes longer than running them."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# Recording costs a few calls' time, and each graph keeps its own memory.
_CALLS_BEFORE, _MOST_GRAPHS = 3, 4


@dataclass(frozen=True)
class _Graph:
    """`replay` reads `inputs` and overwrites `output`."""

    inputs: Sequence[Tensor]
    output: Tensor
    replay: Callable[[], None]


class Replayed:
    """`function`, recorded for the shapes that recur. It must never wait for the device."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, _Graph] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        key = torch.is_inference_mode_enabled(), *((each.shape, each.dtype) for each in inputs)
        self._calls[key] += 1
        if key not in self._graphs:
            if self._calls[key] <= _CALLS_BEFORE or len(self._graphs) == _MOST_GRAPHS:
                return self._function(*inputs)
            own = [each.clone() for each in inputs]
            self._graphs[key] = _Graph(own, *_record(self._function, own))
        graph = self._graphs[key]
        for slot, value in zip(graph.inputs, inputs, strict=True):
            slot.copy_(value)
        graph.replay()
        return graph.output.clone()


def _record(
    function: Callable[..., Tensor], inputs: Sequence[Tensor]
) -> tuple[Tensor, Callable[[], None]]:
    with torch.cuda.device(inputs[0].device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # Libraries set up a stream's workspace at its first use, which cannot be recorded.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(*inputs)
        # Other threads, such as a loader's or NCCL's, go on using the device meanwhile.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = function(*inputs)
    return output, graph.replay
