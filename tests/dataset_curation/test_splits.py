from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from dataset_curation.splits import assign_splits, extend_splits, gap_width


def frames(count):
    return [f"{number:05d}" for number in range(count)]


def assert_separated(splits, gap):
    used = [(index, split) for index, split in enumerate(splits) if split != "gap"]
    for (i, first), (j, second) in pairwise(used):
        assert first == second or j - i > gap


@given(st.integers(8, 20_000), st.sampled_from([("val",), ("val", "test")]))
def test_blocks_are_separated_and_about_a_tenth(count, held_out):
    splits = assign_splits(frames(count), held_out)
    assert len(splits) == count
    assert_separated(splits, gap_width(count))
    assert splits.count("train") >= count / 2
    for split in held_out:
        assert 0.06 <= splits.count(split) / count <= 0.14


def test_sequences_stay_whole():
    names = [f"flight{flight}/{frame}" for flight in range(10) for frame in range(7)]
    splits = assign_splits(names, ("val", "test"))
    assert all(len(set(splits[start : start + 7])) == 1 for start in range(0, 70, 7))
    assert set(splits) == {"train", "val", "test"}


@given(st.integers(8, 400), st.integers(1, 300), st.booleans())
def test_new_frames_never_touch_another_split(old, new, append):
    before = assign_splits(frames(old), ("val", "test"))
    known = before + [None] * new if append else [None] * new + before
    splits = extend_splits(frames(old + new), known)
    assert all(split == fixed for split, fixed in zip(splits, known, strict=True) if fixed)
    assert_separated(splits, 1)
