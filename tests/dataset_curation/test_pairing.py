import pytest

from dataset_curation.errors import UserError
from dataset_curation.sources.pairs import list_pairs


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def paired(listing):
    return [(pair.rgb.name, pair.thermal.name) for pair in listing.pairs]


@pytest.mark.parametrize(
    ("rgb", "thermal"),
    [
        ("001_rgb.jpg", "001_tir.jpg"),
        ("DJI_0001_W.JPG", "DJI_0001_T.JPG"),
        ("DJI_20240501120059_0007_V.JPG", "DJI_20240501120100_0007_T.JPG"),
        ("a.b c-visible.png", "a.b c-thermal.npy"),
    ],
)
@pytest.mark.parametrize("folders", [("x", "x"), ("x", "y")])
def test_usual_suffixes_pair_up(rgb, thermal, folders, tmp_path):
    touch(tmp_path, f"{folders[0]}/{rgb}", f"{folders[1]}/{thermal}")
    listing = list_pairs(*(tmp_path / name for name in folders))
    assert paired(listing) == [(rgb, thermal)] and not listing.rejections


def test_stated_suffixes_and_the_files_that_have_neither(tmp_path):
    touch(tmp_path, "1.jpg", "1-hot.png", "2_W.jpg", "2_T.jpg", "2_Z.jpg")
    assert paired(list_pairs(tmp_path, tmp_path, thermal_suffix="-hot")) == [("1.jpg", "1-hot.png")]
    left = {each.name for each in list_pairs(tmp_path, tmp_path).rejections}
    assert left == {"1", "1-hot", "2_Z"}


def test_two_candidates_are_not_guessed_between(tmp_path):
    touch(tmp_path, "1_W.jpg", "1_V.jpg", "1_T.jpg")
    with pytest.raises(UserError, match=r"1_V\.jpg and 1_W\.jpg share a stem"):
        list_pairs(tmp_path, tmp_path)


def test_nested_folders_and_composed_accents(tmp_path):
    touch(tmp_path, "a/1.jpg", "b/1.jpg", "caf\u00e9.jpg")
    touch(tmp_path / "thermal", "a/1.png", "b/1.png", "cafe\u0301.png")
    listing = list_pairs(tmp_path, tmp_path / "thermal")
    assert [pair.name for pair in listing.pairs] == ["a/1", "b/1", "caf\u00e9"]
    assert not listing.rejections


def test_two_dji_flights_of_one_day_stay_apart(tmp_path):
    shots = [f"DJI_20240501{time}_0001_{side}.JPG" for time in (100000, 140000) for side in "WT"]
    touch(tmp_path, *shots, "DJI_20240501100004_0002_T.JPG", "DJI_20240501140004_0002_W.JPG")
    listing = list_pairs(tmp_path, tmp_path)
    assert paired(listing) == [tuple(shots[:2]), tuple(shots[2:])] and len(listing.rejections) == 2


def test_folders_named_as_splits_are_the_split(tmp_path):
    sides = tmp_path / "x", tmp_path / "y"
    for side in sides:
        touch(side, "Test/1.png", "train/a/2.png", "valid/3.png")
    assert [pair.split for pair in list_pairs(*sides).pairs] == ["test", "train", "val"]
    with pytest.raises(UserError, match="lies in a test folder"):
        list_pairs(*sides, "train")
    for side in sides:
        touch(side, "4.png")
    with pytest.raises(UserError, match="'4' lies outside"):
        list_pairs(*sides)
