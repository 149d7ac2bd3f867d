import numpy as np
import pytest
import torch
from PIL import Image

from thermalgen import ThermalGenPipeline, UserError


def sample(pipe, images, seed=0, **options):
    generator = torch.Generator().manual_seed(seed)
    options = {"style": "day", "num_inference_steps": 3, "output_type": "np"} | options
    return pipe(images, generator=generator, **options).images


@pytest.fixture
def paths(photos):
    return sorted(photos.iterdir())[:3]


@pytest.mark.parametrize("solver", ["euler", "heun", "midpoint", "dopri5"])
def test_an_image_does_not_depend_on_its_batch(pipe, paths, solver):
    together = sample(pipe, paths, solver=solver, guidance_scale=2)
    alone = sample(pipe, paths[2], solver=solver, guidance_scale=2)
    np.testing.assert_allclose(together[2], alone[0], atol=2e-3 if solver == "dopri5" else 1e-4)


def test_seed_and_style_matter(pipe, paths):
    first = sample(pipe, paths)
    np.testing.assert_array_equal(first, sample(pipe, paths))
    assert np.abs(first - sample(pipe, paths, seed=1)).max() > 0.01
    assert np.abs(first - sample(pipe, paths, style="night")).max() > 0.01


def test_one_generator_per_image(pipe, paths):
    generators = [torch.Generator().manual_seed(seed) for seed in (5, 6)]
    both = pipe(paths[:2], "day", None, 3, generator=generators, output_type="np").images
    np.testing.assert_allclose(both[1], sample(pipe, paths[1], seed=6)[0], atol=1e-4)


def test_no_guidance_is_the_unconditional_model(pipe, paths):
    unguided = sample(pipe, paths, guidance_scale=0)
    np.testing.assert_allclose(unguided, sample(pipe, paths, style=None), atol=1e-4)


def test_every_form_of_input_gives_the_same_result(pipe, paths):
    image = Image.open(paths[0])
    array = np.array(image)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    expected = sample(pipe, paths[0])
    for form in (
        str(paths[0]),
        image,
        image.convert("RGBA"),
        array,
        array[None],
        tensor,
        tensor[None],
    ):
        np.testing.assert_array_equal(sample(pipe, form), expected)


def test_outputs_have_their_inputs_sizes(pipe):
    sizes = [(37, 101), (1, 1), (300, 20)]
    arrays = [np.full((*size, 3), 90, np.uint8) for size in sizes]
    assert [image.shape for image in sample(pipe, arrays)] == [(*size, 1) for size in sizes]
    assert [image.size[::-1] for image in sample(pipe, arrays, output_type="pil")] == sizes
    stacked = sample(pipe, arrays[:1] * 2, output_type="pt")
    assert stacked.shape == (2, 1, 37, 101)
    assert 0 <= stacked.min() < stacked.max() <= 1


def test_latents_replace_the_seed_and_fix_the_working_size(pipe):
    rgb = np.random.default_rng(0).integers(0, 256, (24, 48, 3), np.uint8)
    latents = torch.randn(1, 4, 6, 12)
    np.testing.assert_array_equal(
        sample(pipe, rgb, 1, latents=latents), sample(pipe, rgb, 2, latents=latents)
    )


def test_saving_and_loading_changes_nothing(pipe, paths, tmp_path):
    pipe.save_pretrained(tmp_path)
    reloaded = ThermalGenPipeline.from_pretrained(tmp_path)
    np.testing.assert_array_equal(sample(reloaded, paths), sample(pipe, paths))


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (None, {"style": "dusk"}, "the model has: day, night"),
        (None, {"solver": "rk4"}, "known: euler"),
        (None, {"num_inference_steps": 0}, "at least 1 step"),
        (None, {"guidance_scale": float("nan")}, "guidance scale"),
        (None, {"latents": torch.zeros(1, 4, 7, 8)}, "multiples of 2"),
        (None, {"output_type": "jpg"}, "output_type"),
        (np.zeros((8, 8, 3)), {}, "must be uint8"),
        (np.zeros((8, 8, 5), np.uint8), {}, "channels"),
        ("absent.png", {}, r"absent\.png cannot be read"),
        ([], {}, "no images"),
    ],
)
def test_bad_calls(pipe, paths, images, options, message):
    with pytest.raises(UserError, match=message):
        sample(pipe, paths[0] if images is None else images, **options)


def test_nan_is_an_error_and_not_a_black_image(model, paths):
    broken = ThermalGenPipeline.from_pretrained(model)
    broken.model.transformer.out.bias[0] = torch.nan
    with pytest.raises(UserError, match="gave NaN"):
        sample(broken, paths)
