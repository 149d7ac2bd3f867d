import json
import resource

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from dataset_curation.addition import Target
from dataset_curation.errors import UserError
from dataset_curation.mosaics.curate import curate_cuts, cut_orthomosaic
from dataset_curation.mosaics.opening import opened
from tests.cluster.launching import background, kill_tree, launch, wait_for
from tests.dataset_curation.test_mosaics import texture, write
from tests.support import command, train
from thermalgen.jobs import maps
from thermalgen.jobs.map_source import MapSource
from thermalgen.jobs.map_writing import write_map
from thermalgen.jobs.pictures import Rendering


@pytest.fixture
def run_map(cli, model, tmp_path):
    def run(source, name="out", *options, model=model, style="day"):
        out = tmp_path / f"{name}.tif"
        status, _, err = cli(
            "map", model, source, "--style", style, "--steps", 3, "--out", out, *options
        )
        assert status == 0, err
        with rasterio.open(out) as tiff:
            return tiff.read().squeeze(), tiff.profile | {
                "tags": tiff.tags(),
                "overviews": tiff.overviews(1),
            }

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(maps, "_CHUNK_PIXELS", 0)
    monkeypatch.setattr(maps, "_CHUNK_WINDOWS", 3)


def test_the_output_is_on_the_inputs_grid_with_its_holes(
    run_map, small_chunks, tmp_path, monkeypatch
):
    colours = texture((151, 233))
    colours[:, :100] = 0
    colours[:, 200, 0] = 0
    source = write(tmp_path / "in.tif", colours, nodata=0)
    solved, original = [], maps.MapJob._noise
    monkeypatch.setattr(maps.MapJob, "_noise", lambda *a: solved.append(a) or original(*a))
    thermal, profile = run_map(source)
    with rasterio.open(source) as tiff:
        assert all(profile[key] == tiff.profile[key] for key in ("crs", "transform", "nodata"))
    np.testing.assert_array_equal(thermal == 0, ~colours.any(2))
    assert profile["tiled"] and profile["compress"] == "deflate" and profile["overviews"]
    assert json.loads(profile["tags"]["thermalgen"])["synthetic"]
    assert len(solved) == 3 * 3  # Of 3 x 4 chunks, one column is empty.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.tif", "out.tif"]


def test_chunks_give_the_picture_of_one_canvas(run_map, tmp_path, request):
    source = write(tmp_path / "in.tif", texture((290, 277)))
    whole, _ = run_map(source, "whole", "--bits", 16)
    request.getfixturevalue("small_chunks")
    chunked, _ = run_map(source, "chunked", "--bits", 16)
    assert np.abs(chunked.astype(int) - whole).max() < 257


def test_band_choice_and_sixteen_bits(run_map, tmp_path):
    colours = texture((64, 64)).astype(np.uint16) * 30 + 4000
    expected, _ = run_map(write(tmp_path / "rgb.tif", colours), "a")
    five = np.dstack([colours[..., ::-1], colours[..., :2] // 2])
    chosen, profile = run_map(
        write(tmp_path / "five.tif", five, nodata=65535), "b", "--bands", 3, 2, 1
    )
    np.testing.assert_array_equal(chosen, expected.clip(1))
    assert profile["nodata"] == 0


def test_maps_are_made_at_the_styles_ground_resolution(cli, run_map, tmp_path):
    colours = texture((160, 160))
    rgb, heat = write(tmp_path / "rgb.tif", colours), write(tmp_path / "heat.tif", colours[..., 0])
    curate_cuts(
        [cut_orthomosaic([rgb], heat, "train", tile=64, stride=48)],
        Target(tmp_path / "data", "air"),
        map,
    )
    model = train("sit", tmp_path / "data", tmp_path / "run", "steps=3")
    assert json.loads(cli("styles", model, "--json")[1])[0]["resolution"] == 2

    options = {"model": model, "style": "air"}
    coarse, _ = run_map(write(tmp_path / "2m.tif", colours, step=2), "a", **options)
    fine = write(tmp_path / "1m.tif", colours.repeat(2, 0).repeat(2, 1))
    thermal, _ = run_map(fine, "b", **options)
    assert (
        np.corrcoef(thermal.reshape(160, 2, 160, 2).mean((1, 3)).ravel(), coarse.ravel())[0, 1]
        > 0.9
    )

    far = write(tmp_path / "30m.tif", colours, step=30)
    status, _, err = cli("map", model, far, "--style", "air", "--out", tmp_path / "c.tif")
    assert status == 2 and "30 m pixels" in err and "--resolution" in err
    np.testing.assert_array_equal(run_map(far, "c", "--resolution", 30, **options)[0], coarse)


def test_an_interrupted_map_resumes_only_as_the_same_job(
    cli, model, run_map, small_chunks, tmp_path, monkeypatch
):
    source = write(tmp_path / "in.tif", texture((200, 200)))
    expected, _ = run_map(source, "whole")
    solved, original = [], maps.MapJob._noise

    def interrupted(*arguments):
        solved.append(arguments)
        if len(solved) == 5:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(maps.MapJob, "_noise", interrupted)
    words = ["map", model, source, "--style", "day", "--steps", 3, "--out", tmp_path / "out.tif"]
    assert cli(*words)[0] == 130 and not (tmp_path / "out.tif").exists()
    assert "another seed" in cli(*words, "--seed", 1)[2]
    np.testing.assert_array_equal(run_map(source)[0], expected)
    assert len(solved) == 4 * 4 + 1


@pytest.mark.parametrize(
    ("dtype", "spare", "options"),
    [("uint8", 0, {}), ("uint8", 0, {"nodata": 0}), ("uint8", 1, {}), ("float32", 0, {})],
)
def test_any_alpha_band_makes_holes(dtype, spare, options, tmp_path):
    colours = texture((40, 40))
    shown = colours[..., 0] > 100
    bands = np.dstack([colours, colours[..., :spare], 255 * shown]).astype(dtype)
    with rasterio.open(write(tmp_path / "in.tif", bands, **options), "r+") as tiff:
        kinds = ["red", "green", "blue", *["undefined"] * spare, "alpha"]
        tiff.colorinterp = [ColorInterp[kind] for kind in kinds]
    with opened(tmp_path / "in.tif") as raster:
        source = MapSource(raster, (), None, None)
        np.testing.assert_array_equal(source.valid(Window(0, 0, 40, 40)), shown)
        np.testing.assert_array_equal(source.read(range(40), range(40))[1], shown)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_an_undeclared_fill_makes_holes(dtype, tmp_path):
    colours = texture((40, 40)).astype(dtype)
    colours[:10] = -9999
    with opened(write(tmp_path / "in.tif", colours)) as raster:
        valid = MapSource(raster, (), None, None).valid(Window(0, 0, 40, 40))
    np.testing.assert_array_equal(valid, colours[..., 0] > 0)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.8, 0.9, 0.999])
def test_a_map_that_does_not_fit_on_its_disk_is_not_published(share, tmp_path):
    levels = np.random.default_rng(0).integers(0, 65535, (100, 100), np.uint16)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with opened(write(tmp_path / "in.tif", texture((600, 600)))) as raster:

        def finish(name):
            source = MapSource(raster, (), None, 6)
            write_map(source, [(0, 0, levels)], tmp_path, tmp_path / name, Rendering(16), {})
            return (tmp_path / name).read_bytes()

        whole = finish("whole.tif")
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(whole)), limits[1]))
        try:
            with pytest.raises(UserError, match=r"cannot write .*out\.tif"):
                finish("out.tif")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not (tmp_path / "out.tif").exists()
        (tmp_path / "working.tif").write_bytes(whole[:12])
        assert finish("out.tif") == whole


def test_inputs_and_other_files_are_never_replaced(cli, model, tmp_path):
    source, other = (write(tmp_path / name, texture((32, 32))) for name in ("in.tif", "other.tif"))
    for out in (source, other):
        status, _, err = cli("map", model, source, "--out", out)
        assert status == 2 and "not an earlier output" in err
    assert source.read_bytes() == other.read_bytes()


@pytest.mark.slow
def test_a_killed_map_is_finished_by_two_ranks_with_the_same_pixels(data, tmp_path):
    model = train("sit", data, tmp_path / "run", "steps=5")
    source = write(tmp_path / "in.tif", texture((2100, 2100)))
    words = ["-m", "thermalgen", "map", model, source, "--style", "day", "--steps", 2, "--out"]
    command(*launch(None, *words, tmp_path / "whole.tif"), OMP_NUM_THREADS=1)
    with background(
        launch(None, *words, tmp_path / "out.tif"), tmp_path / "log", OMP_NUM_THREADS=1
    ) as job:
        wait_for(lambda: any(tmp_path.glob("out.tif.parts/*.npy")), pause=0.005)
        kill_tree(job)
    assert "Resuming" in command(*launch("ddp", *words, tmp_path / "out.tif")).stdout
    with (
        rasterio.open(tmp_path / "out.tif") as ours,
        rasterio.open(tmp_path / "whole.tif") as whole,
    ):
        np.testing.assert_array_equal(ours.read(), whole.read())


def test_a_real_map_keeps_its_georeferencing(reference, run_map):
    source = reference / "data/geo/RGB.byte.tif"
    thermal, profile = run_map(source)
    with rasterio.open(source) as tiff:
        assert all(profile[key] == tiff.profile[key] for key in ("crs", "transform", "nodata"))
        np.testing.assert_array_equal(thermal > 0, tiff.dataset_mask() > 0)
