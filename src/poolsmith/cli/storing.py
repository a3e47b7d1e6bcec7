"""Computes a Dask array chunk by chunk, here or on a cluster, with a progress bar."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from poolsmith.cli import formats
from poolsmith.extras import require
from poolsmith.interrupts import uninterrupted
from poolsmith.runtime.host import default_threads

#: For a cluster to answer, and for its workers to finish the chunks in hand.
_SECONDS_TO_WAIT = 10


def store(array: Any, source: formats.Source, scheduler: str | None, path: Path) -> None:
    """However it ends, nothing is still writing by then, so the file can be removed for good."""
    # Pictures, and a TIFF's packed bits, cannot be written in pieces.
    kind = formats.kind_of(path)
    is_picture = kind == "image" or (kind == "tiff" and array.dtype == bool)
    # Zarr's chunks are all of one size, and no two tasks may write the same one.
    array, dask = array.rechunk(array.chunksize), require("dask", "dask")
    target = formats.create(path.with_name("whole.npy") if is_picture else path, array, source)
    places = dask.array.core.slices_from_chunks(array.chunks)
    tasks = [
        dask.delayed(_write)(block, target, place)
        for block, place in zip(array.to_delayed().flat, places, strict=True)
    ]
    with Progress(console=Console(stderr=True), transient=True) as progress:
        progress.add_task("Pooling", total=len(tasks))
        if scheduler is None:
            _compute_here(tasks, progress)
        else:
            _compute_on_cluster(tasks, progress, scheduler)
        progress.live.transient = False  # After a failure, only the error is left to read.
    if is_picture:
        formats.write(path, target[...], source)


def _write(block: Any, target: Any, place: tuple[slice, ...]) -> None:
    target[place] = block


def _compute_here(tasks: list[Any], progress: Progress) -> None:
    keys, (bar,) = {task.key for task in tasks}, progress.task_ids
    threads = ThreadPoolExecutor(default_threads())
    try:
        with require("dask.callbacks", "dask").Callback(
            posttask=lambda key, *_: progress.advance(bar, key in keys)
        ):
            require("dask", "dask").compute(*tasks, scheduler=threads)
    finally:
        uninterrupted(threads.shutdown)(cancel_futures=True)


def _compute_on_cluster(tasks: list[Any], progress: Progress, scheduler: str) -> None:
    distributed, (bar,) = require("distributed", "dask"), progress.task_ids
    with distributed.Client(scheduler, timeout=_SECONDS_TO_WAIT) as client:
        futures = uninterrupted(client.compute)(tasks)
        try:
            for future in distributed.as_completed(futures):
                if future.status != "finished":
                    future.result()  # It raises the task's error.
                progress.advance(bar)
        except BaseException:
            with suppress(OSError):  # The cluster may be what has failed.
                _call_off(client, futures)
            raise


@uninterrupted
def _call_off(client: Any, futures: list[Any]) -> None:
    """Cancelling does not stop a task that has begun, so this waits for those."""
    keys, deadline = {future.key for future in futures}, time.monotonic() + _SECONDS_TO_WAIT
    client.cancel(futures)
    while time.monotonic() < deadline and any(client.run(_has_any, keys=keys).values()):
        time.sleep(0.05)


def _has_any(dask_worker: Any, keys: set[str]) -> bool:
    return not keys.isdisjoint(dask_worker.state.tasks)
