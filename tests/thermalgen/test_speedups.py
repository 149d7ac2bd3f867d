"""What makes sampling faster must leave its results alone."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from thermalgen import ThermalGenPipeline, replay, sampler, winograd
from thermalgen.conditioning import conditioning
from thermalgen.jobs.overlap import ahead, behind
from thermalgen.models.codec import Codec
from thermalgen.models.generator import Generator
from thermalgen.models.sit import Block, SiT, SiTShape
from thermalgen.models.styles import StyleSlot
from thermalgen.models.vae import VaeShape, build_vae
from thermalgen.velocity import GuidedVelocity

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)


def sample(pipe, style="day", **options):
    seed = torch.Generator().manual_seed(0)
    return pipe(IMAGES, style, generator=seed, output_type="pt", **options).images


@settings(max_examples=40)
@given(
    sizes=st.tuples(*[st.integers(1, most) for most in (5, 9, 9, 23, 23)]),
    piece=st.sampled_from([1, 100, 1 << 16]),
    biased=st.booleans(),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_winograd_is_a_convolution(sizes, piece, biased, layout):
    count, inputs, outputs, height, width = sizes
    torch.manual_seed(0)
    images = torch.randn(count, inputs, height, width).contiguous(memory_format=layout)
    weight = torch.randn(outputs, inputs, 3, 3).contiguous(memory_format=layout)
    bias = torch.randn(outputs) if biased else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_PIECE", piece)
        found = winograd.convolve(images, weight, bias)
    torch.testing.assert_close(found, F.conv2d(images, weight, bias, padding=1), atol=2e-4, rtol=0)


def wide_model(width):
    torch.manual_seed(0)
    shape = VaeShape(widths=(128, 128), layers=1)
    thermal, rgb = (Codec.of_vae(build_vae(shape.config(n))) for n in (1, 3))
    sit = SiT(SiTShape(depth=1, width=width, heads=2), 4, 4, 2)
    torch.nn.init.normal_(sit.out.weight, std=width**-0.5)
    return Generator(sit, thermal, rgb, {"day": StyleSlot(index=0)}, 32).eval()


def test_bfloat16_stays_within_a_gray_level_and_keeps_sixteen_bits(monkeypatch):
    monkeypatch.setattr(sampler, "has_fast_bf16", lambda device: True)
    model = wide_model(256)
    plain, tuned = (
        sample(ThermalGenPipeline(model, each), num_inference_steps=2) for each in (False, True)
    )
    assert 1e-5 < (tuned - plain).abs().mean() < 1 / 255
    levels = [len((each * 65535).round().unique()) for each in (plain, tuned)]
    assert levels[1] > 0.95 * levels[0] > 1000


def test_winograd_in_a_pipeline_agrees_with_the_plain_one(monkeypatch):
    monkeypatch.setattr(winograd, "has_fast_bf16", lambda device: False)
    model = wide_model(32)
    used, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *given: used.append(1) or convolve(*given))
    plain = sample(ThermalGenPipeline(model, tuned=False))
    assert not used
    torch.testing.assert_close(sample(ThermalGenPipeline(model)), plain, atol=1e-4, rtol=0)
    assert len(used) == 7  # Those at full size: two in the encoder, and five in the decoder.


@pytest.mark.parametrize("tokens", [16, 300])
def test_attention_in_bfloat16_is_attention(tokens):
    torch.manual_seed(0)
    block, inputs = Block(SiTShape(depth=1, width=32, heads=2)), torch.randn(3, 2, tokens, 32)
    rounded = block._attend(*inputs.bfloat16()).float()
    torch.testing.assert_close(rounded, block._attend(*inputs), atol=0.03, rtol=0)


def test_rounded_weights_give_what_autocast_gives(pipe):
    style = conditioning(pipe.model, {"day": 1.0})
    inputs = torch.randn(2, 4, 8, 8), torch.rand(2), torch.randn(2, pipe.model.rgb.channels, 8, 8)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        rounded, cast = (GuidedVelocity(pipe.model, style, 2.0, 4, b)(*inputs) for b in (1, 0))
    assert torch.equal(rounded, cast)
    assert {p.dtype for p in pipe.model.parameters()} == {torch.float32}


def test_a_replay_takes_new_inputs_and_leaves_old_results(monkeypatch):
    """The recording is a stand-in, which like a graph sees only its own tensors."""
    recorded = []

    def record(function, inputs):
        recorded.append(len(output := function(*inputs)))
        return output, lambda: output.copy_(function(*inputs))

    monkeypatch.setattr(replay, "_record", record)
    function = replay.Replayed(torch.mul)
    calls = [(torch.randn(n), torch.rand(()).expand(n)) for _ in range(6) for n in range(1, 7)]
    results = [function(*inputs) for inputs in calls]
    torch.testing.assert_close(results, [a * b for a, b in calls], atol=0, rtol=0)
    assert recorded == [1, 2, 3, 4]


def test_changed_weights_are_noticed(model):
    pipe = ThermalGenPipeline.from_pretrained(model)
    day, night = sample(pipe, "night"), sample(pipe)
    table = pipe.model.transformer.styles.weight
    table[:2] = table[[1, 0]]
    assert torch.equal(sample(pipe), day)
    assert torch.equal(sample(pipe, "night"), night)


def test_a_pipeline_can_be_copied_and_shared_by_threads(pipe):
    expected = [sample(pipe, style) for style in ("day", "night")]
    for twin in (copy.deepcopy(pipe), pickle.loads(pickle.dumps(pipe))):
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(sample, [twin] * 2, ("day", "night")))
        torch.testing.assert_close(found, expected)


def test_the_next_item_is_made_while_the_last_is_in_use():
    made = [threading.Event() for _ in range(4)]
    items = ahead(each.set() or number for number, each in enumerate(made))
    assert next(items) == 0
    assert made[1].wait(60) and not made[2].is_set()
    assert list(items) == [1, 2, 3]


@pytest.mark.parametrize("batches", [[[1, 0]], [[0], [1]]])
def test_a_failed_write_is_raised(batches):
    with pytest.raises(ZeroDivisionError), behind(lambda number: 1 / number) as write:
        for batch in batches:
            write(batch)
