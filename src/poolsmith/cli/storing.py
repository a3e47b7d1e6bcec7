"""Computes a Dask array chunk by chunk, here or on a cluster, with a progress bar."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rich.console import Console
from rich.progress import Progress

from poolsmith.cli.formats import Stored
from poolsmith.extras import require
from poolsmith.runtime.host import default_threads

_SECONDS_TO_CONNECT = 10


def _write(block: Any, target: Stored, place: tuple[slice, ...]) -> None:
    target[place] = block


def store(array: Any, target: Stored, scheduler: str | None) -> None:
    dask = require("dask", "dask")
    places = dask.array.core.slices_from_chunks(array.chunks)
    tasks = [
        dask.delayed(_write)(block, target, place)
        for block, place in zip(array.to_delayed().flat, places, strict=True)
    ]
    with Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task("Pooling", total=len(tasks))
        if scheduler is None:
            keys = {task.key for task in tasks}
            # After a failure, this waits for the tasks that are still writing.
            with (
                ThreadPoolExecutor(default_threads()) as threads,
                require("dask.callbacks", "dask").Callback(
                    posttask=lambda key, *_: progress.advance(bar, key in keys)
                ),
            ):
                dask.compute(*tasks, scheduler=threads)
            return
        distributed = require("distributed", "dask")
        with distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT) as client:
            for future in distributed.as_completed(client.compute(tasks)):
                future.result()
                progress.advance(bar)
