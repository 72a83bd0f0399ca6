"""One process for each run of a sweep, so that no crash, leak or signal handler outlives its run."""

import gc
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from signal import signal
from threading import Lock
from typing import Any

import torch

from datamodules.loaders import JOB_CORES
from heads._support.atomic import explained
from heads._support.errors import InputError, lack_of_memory
from lightning_modules.callbacks.checkpointing import STOP_SIGNALS, Interrupted

PRELOADED = ["horolab.__main__", "experiments.sweeps.running", "torch.utils.tensorboard", "ot"]
"""What the server imports once for all its forks. That takes longer than a run on cached features.

The first finds our packages beside any of the same name in the working directory.
"""


class Workers:
    """Calls functions in new processes, from any number of threads.

    Args:
        threads: The cores of each process, for its threads and its loaders. By default it has them all.
    """

    def __init__(self, threads: int | None) -> None:
        self.threads, self._status = threads, 0
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()  # Windows cannot.
        self._context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        self._context.set_forkserver_preload(PRELOADED)
        self._running: set[Any] = set()
        self._starting = Lock()

    def call(
        self, function: Callable[..., Any], *arguments: Any, log: Path | None, alone: bool = False
    ) -> Any:
        """What the function returns. Any failure is an ``InputError``, and a signal is ``Interrupted``.

        Args:
            log: The file that takes the process's output, in place of the terminal.
            alone: No other process is running, so this one may use every core.
        """
        self.check()
        receiving, sending = self._context.Pipe(duplex=False)
        work = function, arguments, log, None if alone else self.threads, sending
        process = self._context.Process(target=_work, args=work)
        with self._starting, sending:
            process.start()
        self._running.add(process)
        if self._status:
            process.terminate()
        with receiving:
            try:
                outcome = receiving.recv()
            except EOFError:
                outcome = EOFError
        process.join()
        self._running.discard(process)
        self.check()
        if outcome is EOFError:
            raise InputError(f"Its process died with the status {process.exitcode}; -9 is often for memory.")
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def check(self) -> None:
        if self._status:
            raise Interrupted(self._status)

    @contextmanager
    def passing_on_signals(self) -> Iterator[None]:
        """A signal makes the running processes save and stop, and starts no more."""
        previous = {number: signal(number, self._stop) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal(number, handler)

    def _stop(self, number: int, frame: Any) -> None:
        self._status = 128 + number
        # On Windows terminating would kill them unsaved, and the only signal is Ctrl-C, which they all get.
        for process in list(self._running) if os.name == "posix" else ():
            # SIGTERM, not the signal itself: Ctrl-C reaches them too, and a second one would skip the saving.
            process.terminate()


def _work(
    function: Callable[..., Any], arguments: Any, log: Path | None, threads: int | None, pipe: Connection
) -> None:
    multiprocessing.set_start_method(None, force=True)  # Loader workers start as in any other run.
    gc.freeze()  # A collection would touch, and so copy, every page that the server shares.
    if threads:
        torch.set_num_threads(threads)
        os.environ[JOB_CORES] = str(threads)
    try:
        if log:
            with explained(log):
                log.parent.mkdir(parents=True, exist_ok=True)
                file = log.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
            sys.stdout = sys.stderr = file  # The streams of a Windows console cannot write to a file.
        pipe.send(function(*arguments))
    except InputError as error:
        pipe.send(error)
    except Exception as error:
        traceback.print_exc()
        message = lack_of_memory(error) or f"{type(error).__name__}: {error}"
        pipe.send(InputError(message + (f"\nSee {log}" if log else "")))
