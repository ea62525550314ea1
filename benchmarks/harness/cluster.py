"""Run jobs on Dask workers, started here or elsewhere."""

import logging
import os
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, Future, KilledWorker, Nanny, Scheduler, SpecCluster, wait

from . import InputError, describe, log
from .fitting import Outcome
from .jobs import Job, attempt


def visible_gpus() -> list[str]:
    """The GPUs as CUDA_VISIBLE_DEVICES names them; none if no model of this run has loaded torch."""
    torch = sys.modules.get("torch")
    count = torch.cuda.device_count() if torch else 0
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in listed.split(",")][:count] if listed else [str(i) for i in range(count)]


@contextmanager
def local_client(n_workers: int, gpus: Sequence[str] = ()) -> Iterator[Client]:
    """Worker processes on this machine, which are restarted if they die. Each sees one of the GPUs."""
    workers = {}
    for i in range(n_workers):
        env = {"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else {}
        # No memory limit: an equal share would kill the one large fit that the machine has room for.
        options = {"host": "127.0.0.1", "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
        workers[i] = {"cls": Nanny, "options": options | {"env": env}}
    address = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": address}, silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def remote_client(address: str, timeout: float) -> Iterator[Client]:
    """A running cluster. It is sent this package, which is not part of the installed project."""
    try:
        client = Client(address, timeout=timeout)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check --scheduler.") from error
    with client, tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, f"{Path(folder).name}.zip")
        with zipfile.ZipFile(archive, "w") as package:
            for path in Path(__file__).parent.glob("*.py"):
                package.write(path, f"{__package__}/{path.name}")
        client.upload_file(str(archive))
        if not client.nthreads():
            log.warning("The cluster has no workers yet; waiting for one.")
        yield client


def run_on(client: Client, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome | str]]:
    """Yield each job with its outcome as it finishes."""
    waiting = list(reversed(jobs))
    running: dict[Future, Job] = {}
    while waiting or running:
        try:
            _fill_workers(client, waiting, running)
            done = wait(list(running), timeout=5, return_when="FIRST_COMPLETED").done
        except TimeoutError:  # look for workers that have joined meanwhile
            continue
        except Exception as error:  # Dask raises many kinds when its scheduler has gone
            reason = f"The cluster was lost. {describe(error)}"
            yield from ((job, reason) for job in (*running.values(), *waiting))
            return
        for future in done:
            yield running.pop(future), _outcome(future)


def _fill_workers(client: Client, waiting: list[Job], running: dict[Future, Job]) -> None:
    """Submit no more jobs than there are workers.

    That bounds the data in transit, and Dask blames a worker's death on all the jobs queued there.
    """
    while waiting and len(running) < max(1, len(client.nthreads())):
        with warnings.catch_warnings():
            # The data travels with its job, since scattered data would die with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = client.submit(attempt, waiting[-1], pure=False)
        running[future] = waiting.pop()


def _outcome(future: Future) -> Outcome | str:
    try:
        return future.result()
    except KilledWorker:
        return "Every worker that ran this fit died. It may need more memory."
    except Exception as error:
        return describe(error)
    finally:
        future.release()  # or Dask would repeat this fit if its worker died later
