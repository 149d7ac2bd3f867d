"""Interrupted calls, lost workers and remote folders."""

import os
import uuid
from functools import partial

import pytest

from dataset_curation import addition
from dataset_curation.curate import curate_pairs
from dataset_curation.errors import UserError
from dataset_curation.fanout import ray_mapper
from dataset_curation.shards.manifest import Shard
from dataset_curation.shards.pairs import Pairs
from dataset_curation.storage import claim, locate
from tests.cluster.launching import background, kill_tree, wait_for
from tests.support import command
from thermalgen.demo.scenes import write_scenes


@pytest.fixture
def curate(tmp_path, monkeypatch):
    monkeypatch.setattr(addition, "_SHARD_SAMPLES", 4)
    write_scenes(tmp_path / "raw", "day", 18, seed=0)
    return partial(curate_pairs, tmp_path / "raw/rgb", tmp_path / "raw/thermal", "day")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def stopping_after(shards):
    def mapper(function, items):
        for number, result in enumerate(map(function, items), 1):
            if isinstance(result, Shard) and number == shards:
                raise KeyboardInterrupt
            yield result

    return mapper


def test_an_interrupted_call_resumes_from_its_finished_shards(curate, tmp_path):
    curate(tmp_path / "whole", "train", map)
    with pytest.raises(KeyboardInterrupt):
        curate(tmp_path / "data", "train", stopping_after(3))
    first = tmp_path / "data/shards/day/train-00000.tar"
    written = first.stat().st_mtime_ns
    curate(tmp_path / "data", "train", map)
    assert first.stat().st_mtime_ns == written
    assert contents(tmp_path / "data") == contents(tmp_path / "whole")


def test_another_call_after_an_interruption_leaves_no_stray_shards(curate, tmp_path):
    curate(tmp_path / "whole", None, map)
    with pytest.raises(KeyboardInterrupt):
        curate(tmp_path / "data", "test", stopping_after(4))
    curate(tmp_path / "data", None, map)
    assert contents(tmp_path / "data") == contents(tmp_path / "whole")


def test_a_lost_workers_shard_is_written_again(curate, tmp_path):
    marker = str(tmp_path / "died")

    def dying_once(function, item):
        result = function(item)
        if isinstance(result, Shard) and not os.access(marker, os.F_OK):
            os.close(os.open(marker, os.O_CREAT))
            os.truncate(tmp_path / "data" / result.path, 100)
            os._exit(1)
        return result

    curate(tmp_path / "whole", "train", map)
    with ray_mapper() as mapper:
        curate(tmp_path / "data", "train", lambda f, items: mapper(partial(dying_once, f), items))
    assert os.access(marker, os.F_OK)
    assert contents(tmp_path / "data") == contents(tmp_path / "whole")


@pytest.mark.slow
def test_a_killed_command_resumes_without_duplicates(tmp_path):
    raw, data = tmp_path / "raw", tmp_path / "data"
    write_scenes(raw, "day", 1500, seed=0)
    curate_pairs(raw / "rgb", raw / "thermal", "day", tmp_path / "whole", None, map)
    words = ["thermalgen", "curate", "pairs", "--rgb", raw / "rgb", "--thermal", raw / "thermal"]
    words += ["--style", "day", "--out", data]
    with background(words, tmp_path / "log") as process:
        wait_for(
            lambda: any(data.glob("shards/day/*.tar")),
            pause=0.001,
            why=(tmp_path / "log").read_text,
        )
        kill_tree(process)
    assert not (data / "manifest.json").exists()
    command(*words)
    assert contents(data) == contents(tmp_path / "whole")


def test_curating_does_not_load_torch_nor_spoil_it(tmp_path):
    write_scenes(tmp_path, "day", 2, seed=0)
    script = """if True:
        import sys
        from pathlib import Path
        from dataset_curation.curate import curate_pairs
        curate_pairs(Path("rgb"), Path("thermal"), "day", Path("data"), "train", map)
        assert "torch" not in sys.modules
        import torch, webdataset
        print(issubclass(webdataset.WebDataset, torch.utils.data.IterableDataset))"""
    assert command("python", "-c", script, cwd=tmp_path).stdout == "True\n"


def test_an_fsspec_url_gets_the_same_bytes(curate, tmp_path):
    remote = locate(f"memory://{uuid.uuid4().hex}/data")
    curate(tmp_path / "local", None, map)
    curate(remote, None, map)
    assert contents(remote) == contents(tmp_path / "local")
    assert not curate(remote, None, map).added
    assert len(Pairs(remote, "day", "test")) == 2
    assert locate(f"file://{tmp_path}/a b") == tmp_path / "a b"


def test_one_call_at_a_time_writes_a_url(curate):
    remote = locate(f"memory://{uuid.uuid4().hex}/data")
    with claim(remote):
        for _ in range(2):
            with pytest.raises(UserError, match=r"another job .* remove .*\.writing"):
                curate(remote, "train", map)
    with pytest.raises(KeyboardInterrupt):
        curate(remote, "train", stopping_after(1))
    assert curate(remote, "train", map).added == {"train": 18}


def test_a_worker_that_always_dies_is_reported():
    with ray_mapper() as mapper, pytest.raises(UserError, match="a worker died"):
        list(mapper(os._exit, [1]))


@pytest.mark.parametrize(
    ("url", "message"), [("pipe:true", "shell command"), ("nosuch://a", "cannot use")]
)
def test_urls_that_are_refused(url, message):
    with pytest.raises(UserError, match=message):
        locate(url)


def test_a_manifest_cannot_name_a_file_outside_its_folder():
    fields = {"count": 1, "pairs": 1, "bytes": 1, "sha256": "", "index_sha256": ""}
    for path in ("../x.tar", "/x.tar", "pipe:true"):
        with pytest.raises(UserError, match="not a path inside"):
            Shard.parse(fields | {"path": path}, "manifest")
