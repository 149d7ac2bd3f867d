"""That the benchmark command runs and reports. No time is asserted."""

import json
import sys

import pytest

from tests.support import ROOT, command


@pytest.mark.slow
def test_it_prints_only_rows_of_json():
    words = "-m", "benchmarks", "normalize", "sample", "--size", "small", "--json"
    rows = json.loads(command(sys.executable, *words, cwd=ROOT).stdout)
    assert {(row["name"], row["size"]) for row in rows} == {
        ("normalize", "small"),
        ("sample", "small"),
    }
    assert all(row["throughput"] > 0 and row["peak_memory_mb"] > 0 for row in rows)
    assert {row["ratio"] for row in rows if row["case"].endswith("baseline")} == {1}
