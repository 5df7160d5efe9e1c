"""Where runs happen: local processes or a Dask cluster, each as a `concurrent.futures.Executor`."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from typing import ParamSpec, TypeVar

from staymode.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


class LocalProcesses(Executor):
    """Each worker is a pool of its own, because a process that dies breaks its whole pool.

    Shutting down ends the workers at once, as does the death of this process.
    """

    def __init__(self, workers: int) -> None:
        self._context = multiprocessing.get_context("spawn")  # JAX's threads don't survive a fork.
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._threads, self._own = ThreadPoolExecutor(workers), threading.local()

    def submit(self, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> Future[T]:
        return self._threads.submit(self._call, function, *args, **options)

    def _call(self, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
        if not hasattr(self._own, "pool"):
            self._own.pool = ProcessPoolExecutor(1, self._context, _start_worker, (self._lifeline,))
        try:
            return self._own.pool.submit(function, *args, **options).result()
        except BrokenExecutor:
            del self._own.pool
            raise RuntimeError("The worker process died, perhaps for lack of memory.") from None

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._held.close()
        self._threads.shutdown(wait)


def _start_worker(lifeline: Connection) -> None:
    def watch() -> None:
        wait([lifeline])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client to report.
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    """The scheduler gives a dead worker's runs to another. Leaving cancels what is unfinished."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "staymode[dask]".') from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}).") from None
    with client:
        yield client.get_executor(pure=False)
