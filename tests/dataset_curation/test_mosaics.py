import json

import cv2
import numpy as np
import pytest
import rasterio
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform as project

from dataset_curation.addition import Target
from dataset_curation.errors import UserError
from dataset_curation.images.thermal import Calibration
from dataset_curation.mosaics.curate import curate_cuts, cut_orthomosaic
from dataset_curation.mosaics.grid import shared_grid
from dataset_curation.mosaics.tiles import Tiling, overlapping, split_by_region
from dataset_curation.shards.pairs import Pairs, open_split
from tests.support import snapshot, train

UTM, EAST, NORTH = "EPSG:32633", 500_000, 5_000_000


def write(path, values, crs=UTM, east=EAST, north=NORTH, step=1, **options):
    bands = values[None] if values.ndim == 2 else np.moveaxis(values, 2, 0)
    count, height, width = bands.shape
    transform = rasterio.Affine(step, 0, east, 0, -step, north)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **options
    ) as out:
        out.write(bands)
    return path


def texture(shape, seed=0):
    coarse = np.random.default_rng(seed).integers(
        20, 250, (shape[0] // 4, shape[1] // 4, 3), np.uint8
    )
    return cv2.resize(coarse, shape[::-1])


@pytest.fixture
def maps(tmp_path):
    """The thermal value at a pixel is 1000 + 200 * row + column."""
    heat = (1000 + np.add.outer(200 * np.arange(300), np.arange(200))).astype(np.uint16)
    return write(tmp_path / "rgb.tif", texture((300, 200))), write(tmp_path / "heat.tif", heat)


def curate(rgb, thermal, out, style="map", **options):
    cut = cut_orthomosaic(
        rgb if isinstance(rgb, list) else [rgb], thermal, **{"tile": 32, "stride": 8} | options
    )
    return curate_cuts([cut], Target(out, style), map)


def centres(data, split):
    tars = [str(path) for path in data.rglob(f"{split}-*.tar")]
    metas = [
        json.loads(sample["json"]) for sample in webdataset.WebDataset(tars, shardshuffle=False)
    ]
    return np.array([(tile["x"], tile["y"]) for meta in metas for tile in meta["tiles"]])


def closest(first, second):
    return np.abs(first[:, None] - second[None]).max(2).min()


def test_tiles_hold_the_ground_that_their_coordinates_name(maps, tmp_path):
    data = tmp_path / "data"
    assert curate(*maps, data, split="train").added == {"train": 34 * 22}
    pairs, colours, found = Pairs(data, "map", "train"), texture((300, 200)), set()
    for index in range(len(pairs)):
        rgb, thermal = pairs.measured(index)
        row, column = divmod(int(thermal.values[0, 0]) - 1000, 200)
        np.testing.assert_array_equal(rgb, colours[row : row + 32, column : column + 32])
        found.add((EAST + column + 16, NORTH - row - 16))
    assert found == set(map(tuple, centres(data, "train"))) and len(found) == len(pairs)


def test_made_splits_share_no_ground_and_repeat(maps, tmp_path):
    data = tmp_path / "data"
    added = curate(*maps, data).added
    assert added["train"] > 5 * added["test"] > 0
    for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
        assert closest(centres(data, first), centres(data, second)) >= 32
    before = snapshot(data)
    assert curate(*maps, data).present == sum(added.values())
    assert snapshot(data) == before


@pytest.mark.parametrize("crs", [UTM, "EPSG:25833"])
def test_a_second_flight_respects_the_ground_that_is_held_out(crs, maps, tmp_path):
    data = tmp_path / "data"
    curate(*maps, data)
    night = write(tmp_path / "night.tif", texture((160, 200), 1)[..., 0], crs, north=NORTH - 133)
    assert curate(maps[0], night, data, style="night").added["train"]
    assert closest(centres(data, "train"), centres(data, "test")) >= 32
    assert closest(centres(data, "train"), centres(data, "val")) >= 32


def test_validation_is_carved_from_tiles_by_region_and_they_train(maps, tmp_path):
    data = tmp_path / "data"
    curate(*maps, data, split="train")
    rows = {}
    for split in ("train", "val"):
        pairs = open_split(data, "map", split)
        rows[split] = [
            (int(pairs.measured(n)[1].values[0, 0]) - 1000) // 200 for n in range(len(pairs))
        ]
    assert min(rows["train"]) - max(rows["val"]) >= 32
    assert train("sit", data, tmp_path / "run", "steps=1").exists()


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 40))
def test_region_splits_never_overlap(rows, columns, stride):
    points = np.array(
        [(x * stride, y * stride, 32) for x in range(columns) for y in range(rows)], float
    )
    splits = split_by_region(points, ("val", "test"))
    groups = [points[splits == split, :2] for split in ("train", "val", "test") if split in splits]
    assert "train" in splits
    assert all(closest(a, b) >= 32 for n, a in enumerate(groups) for b in groups[:n])


@given(st.integers(16, 600), st.integers(1, 700), st.integers(0, 3000))
def test_blocks_cover_each_tile_once_and_store_little_twice(size, stride, extra):
    tiling = Tiling.within((0, 0, size + extra + 1, size + 1), size, stride)
    blocks = [row[0].rows for row in tiling.blocks()]
    assert [top for rows in blocks for top in rows] == list(tiling.rows)
    assert sum(rows[-1] + size - rows[0] for rows in blocks) <= 1.7 * (size + extra) + size


SQUARES = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20), st.sampled_from([2, 4, 10])))


@given(SQUARES, SQUARES)
def test_squares_overlap_when_they_share_more_than_an_edge(ours, theirs):
    expected = [
        any(2 * max(abs(x - u), abs(y - v)) < side + other for u, v, other in theirs)
        for x, y, side in ours
    ]
    found = overlapping(*(np.array(each, float).reshape(-1, 3) for each in (ours, theirs)))
    assert found.tolist() == expected


@given(
    st.tuples(st.floats(-20, 20), st.floats(-20, 20)),
    st.sampled_from([0.3, 0.7, 1, 2.5]),
    st.sampled_from([None, 0.5, 1, 3]),
)
def test_the_grid_fills_the_shared_ground_in_step_with_the_thermal_pixels(
    tmp_path_factory, shift, rgb_step, resolution
):
    folder, (east, north) = tmp_path_factory.mktemp("grid"), np.add((EAST, NORTH), shift)
    thermal = write(folder / "heat.tif", np.ones((50, 60), np.uint8))
    rgb = write(folder / "rgb.tif", np.ones((120, 110), np.uint8), UTM, east, north, rgb_step)
    grid = shared_grid(thermal, [rgb], resolution)
    step = resolution or max(rgb_step, 1)
    right, bottom = grid.position(grid.height, grid.width)
    margins = [
        grid.left - max(EAST, east),
        min(NORTH, north) - grid.top,
        min(EAST + 60, east + 110 * rgb_step) - right,
        bottom - max(NORTH - 50, north - 120 * rgb_step),
    ]
    assert grid.resolution == step and all(-1e-5 < each < step for each in margins)
    cells = np.array([grid.left - EAST, NORTH - grid.top]) / step
    np.testing.assert_allclose(cells, cells.round(), atol=1e-6)


def test_another_crs_and_resolution_land_on_the_same_ground(tmp_path):
    """A warm, white square at one place, in a geographic RGB map and a coarser UTM thermal one."""
    heat = np.full((100, 100), 290, np.float32)
    heat[40:60, 30:50] = 310
    (west,), (north,) = project(UTM, "EPSG:4326", [EAST - 40], [NORTH + 40])
    step = 6e-6
    longitudes, latitudes = np.meshgrid(
        west + step * (np.arange(620) + 0.5), north - step * (np.arange(440) + 0.5)
    )
    x, y = np.reshape(
        project("EPSG:4326", UTM, longitudes.ravel(), latitudes.ravel()), (2, 440, 620)
    )
    inside = (np.abs(x - EAST - 80) < 20) & (np.abs(NORTH - y - 100) < 20)
    colours = np.dstack([np.where(inside, 250, 50).astype(np.uint8)] * 3)
    rgb = write(tmp_path / "rgb.tif", colours, "EPSG:4326", west, north, step)
    thermal = write(tmp_path / "heat.tif", heat, step=2)
    curate(
        rgb,
        thermal,
        tmp_path / "data",
        tile=100,
        split="train",
        calibration=Calibration(unit="kelvin"),
    )
    colours, measured = Pairs(tmp_path / "data", "map", "train").measured(0)
    np.testing.assert_allclose(measured.values, heat - 273.15, atol=1e-4)
    np.testing.assert_array_equal(colours[..., 0] > 150, heat > 300)


@pytest.mark.parametrize(
    ("dtype", "fill", "options"),
    [
        ("uint16", 9, {"nodata": 9}),
        ("float32", np.nan, {}),
        ("float32", -32767, {}),
        ("uint16", 0, {}),
        ("uint16", 65535, {}),
    ],
)
def test_tiles_that_touch_missing_data_are_dropped(dtype, fill, options, maps, tmp_path):
    heat = texture((300, 200))[..., 0].astype(dtype) + 7000
    heat[:, :100] = fill
    thermal = write(tmp_path / "holes.tif", heat, **options)
    outcome = curate(maps[0], thermal, tmp_path / "data", split="train")
    assert outcome.added == {"train": 34 * 9} and outcome.stored.window[0] > 7000
    assert centres(tmp_path / "data", "train")[:, 0].min() == EAST + 104 + 16


def test_transparent_rgb_is_missing_but_a_zero_in_one_band_is_not(maps, tmp_path):
    colours = texture((300, 200))
    colours[..., 2] = 0
    alpha = np.full((300, 200), 255, np.uint8)
    alpha[:, :100] = colours[:, :100, 0] = colours[:, :100, 1] = 0
    with_alpha = write(
        tmp_path / "a.tif", np.dstack([colours, alpha]), photometric="RGB", alpha="YES"
    )
    for n, rgb in enumerate((with_alpha, write(tmp_path / "n.tif", colours, nodata=0))):
        assert curate(rgb, maps[1], tmp_path / f"data{n}", split="train").added == {"train": 34 * 9}


def test_sixteen_bit_bands_in_separate_files(maps, tmp_path):
    colours = texture((300, 200))
    bands = [
        write(tmp_path / f"{n}.tif", colours[..., n].astype(np.uint16) * 40 + 5000)
        for n in range(3)
    ]
    curate(bands, maps[1], tmp_path / "data", split="train")
    rgb, _ = Pairs(tmp_path / "data", "map", "train")[0]
    assert np.corrcoef(rgb.ravel(), colours[:32, :32].ravel())[0, 1] > 0.999 and np.ptp(rgb) > 200


@pytest.mark.parametrize(
    ("thermal", "options", "message"),
    [
        ({"crs": None}, {}, "has no CRS"),
        ({"east": EAST + 5000}, {}, "do not overlap"),
        ({"crs": "EPSG:4326", "east": -70, "north": -30, "step": 1e-5}, {}, "do not overlap"),
        ({}, {"tile": 512}, "less than one tile"),
        ({}, {"resolution": 0.01}, "far coarser"),
        ({"values": texture((300, 200))}, {}, "in colour"),
    ],
)
def test_maps_that_cannot_be_used(thermal, options, message, maps, tmp_path):
    path = write(tmp_path / "bad.tif", **{"values": texture((300, 200))[..., 0]} | thermal)
    with pytest.raises(UserError, match=message):
        curate(maps[0], path, tmp_path / "data", **options)
    assert not (tmp_path / "data").exists()


def test_the_landsat_scene(reference, cli, tmp_path):
    band = str(reference / "data/geo/LT52240631988227CUB02_B{}.TIF").format
    bands = [word for n in (3, 2, 1) for word in ("--rgb", band(n))]
    options = ["--resolution", 30, "--tile", 64, "--style", "landsat", "--out", tmp_path]
    assert cli("curate", "orthomosaic", *bands, "--thermal", band(6), *options)[0] == 0
    assert closest(centres(tmp_path, "train"), centres(tmp_path, "test")) >= 64 * 30
    x, y = centres(tmp_path, "test")[0]
    with rasterio.open(band(6)) as source:
        row, column = source.index(x + 1, y - 1)
        expected = source.read(1)[row - 32 : row + 32, column - 32 : column + 32]
    np.testing.assert_array_equal(
        Pairs(tmp_path, "landsat", "test").measured(0)[1].values, expected
    )


@pytest.mark.parametrize("resolution", [2, 0.5])
def test_an_undeclared_fill_is_not_blended_into_temperatures(resolution, maps, tmp_path):
    heat = texture((300, 200))[..., 0].astype(np.float32) / 50 + 290
    heat[:, :61] = -9999
    thermal = write(tmp_path / "fill.tif", heat)
    curate(maps[0], thermal, tmp_path / "data", split="train", resolution=resolution, stride=6)
    pairs = Pairs(tmp_path / "data", "map", "train")
    assert min(pairs.measured(n)[1].values.min() for n in range(len(pairs))) >= 290
