"""How long the commands take to answer `--help`."""

from collections.abc import Iterator

from benchmarks.timing import Job, Row, run_python


def measure(job: Job) -> Iterator[Row]:
    for words in job.pick(["thermalgen", "tfake"], ["thermalgen sample", "tfake landmarks"]):
        runs = [run_python("-m", *words.split(), "--help") for _ in range(9)]
        yield sorted(runs, key=lambda run: run.seconds)[4].row(f"{words} --help", 1, "calls")
