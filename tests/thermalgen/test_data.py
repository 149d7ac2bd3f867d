from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermalgen.data.augment import Augmentation, random_box, random_view
from thermalgen.data.mix import Order

STYLES = st.lists(st.tuples(st.integers(1, 40), st.floats(0.1, 10)), min_size=1, max_size=4)


@given(STYLES, st.integers(0, 30_000))
def test_styles_follow_their_weights_and_epochs_repeat_nothing(styles, start):
    sizes, weights = zip(*styles, strict=True)
    order = Order(sizes, weights, seed=3)
    draws = [order[position] for position in range(start, start + 600)]
    assert len(set(draws)) == 600
    counts = Counter(draw.style for draw in draws)
    for style, weight in enumerate(weights):
        assert counts[style] == pytest.approx(600 * weight / sum(weights), abs=4)
    begun = order.epochs(start + 600)
    for style in counts:
        assert begun[style] == 1 + max(draw.epoch for draw in draws if draw.style == style)


def test_the_order_depends_on_seed_and_epoch():
    def epoch(seed, number):
        order = Order([50], [1], seed)
        return [order[position].index for position in range(50 * number, 50 * number + 50)]

    assert sorted(epoch(0, 1)) == list(range(50))
    assert epoch(0, 0) == epoch(0, 0) != epoch(0, 1) != epoch(1, 1)


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(0, 99))
def test_crops_lie_inside_with_an_allowed_aspect(height, width, seed):
    left, top, right, bottom = random_box(
        height, width, Augmentation(), np.random.default_rng(seed)
    )
    assert 0 <= left < right <= 1
    assert 0 <= top < bottom <= 1
    assert 0.749 < (right - left) * width / ((bottom - top) * height) < 1.334


def test_a_panorama_is_cropped_along_its_length():
    random = np.random.default_rng(0)
    lefts = [random_box(100, 1000, Augmentation(), random)[0] for _ in range(50)]
    assert min(lefts) < 0.1 and max(lefts) > 0.7


def test_both_images_get_the_same_crop_and_flip():
    gray = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)

    class OnePair(list):
        style = "any"

    pairs = OnePair([(np.dstack([gray] * 3), gray.astype(np.float32) / 255)])
    for number in range(6):
        view = random_view(pairs, 0, number, 16, Augmentation(flip=True))
        np.testing.assert_allclose(view["rgb"][..., 0], view["thermal"] * 255, atol=1.1)
