"""Running tasks in order on Dask workers that have each opened a parcel."""

import logging
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import distributed

from ilk.errors import IlkError, IlkWarning, quote, warn
from ilk.parallel import ProcessLock, cores, serially
from ilk.pipelines.dask.payload import Opened, WorkerPayload

LOCAL = "local"
LOOPBACK = "127.0.0.1"
PLUGIN = "ilk-"
DEAF_TO_CTRL_C = (
    "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"  # the parent ends them
)
PATIENCE = 10  # seconds to reach a scheduler, and to wait for a worker before saying so
TASKS_PER_THREAD = 3  # in flight: enough that no worker idles, few enough for flat memory


class _Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands it to every worker, also to those that join or restart later."""

    def __init__(self, payload: WorkerPayload) -> None:
        self._parcel: WorkerPayload | Opened = payload

    def setup(self, worker: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix=PLUGIN, dir=worker.local_directory)
        self._lock = ProcessLock()
        warnings.simplefilter("ignore", IlkWarning)  # the caller has had them

    def teardown(self, worker: Any) -> None:
        self._folder.cleanup()

    def opened(self) -> Opened:
        with self._lock:
            if isinstance(self._parcel, WorkerPayload):
                self._parcel = self._parcel.open(Path(self._folder.name))
            return self._parcel


def _run(plugin: str, task: Callable[[Opened, list[str]], Any], texts: list[str]) -> Any:
    with serially():  # Dask has given each core a thread of its own
        return task(distributed.get_worker().plugins[plugin].opened(), texts)


def _abandoned(dask_scheduler: Any) -> list[str]:
    """The parcels of jobs that were killed."""
    ours = (name for name in dask_scheduler.worker_plugins if name.startswith(PLUGIN))
    return [name for name in ours if name.removeprefix(PLUGIN) not in dask_scheduler.clients]


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(
        self, task: Callable[[Opened, list[str]], Any], texts: list[str]
    ) -> Callable[[], Any]:
        """Start a task. Call the result to wait for it; if its worker dies, another does it."""
        future = self._client.submit(
            _run, PLUGIN + self._client.id, task, _Texts(texts), pure=False
        )

        def result() -> Any:
            with _explained():
                return future.result()

        return result

    def in_order(self, started: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        """The results of tasks that are started as they are drawn, a few ahead."""
        waiting: deque[Callable[[], Any]] = deque()
        for wait in started:
            waiting.append(wait)
            with _explained():
                threads = sum(self._client.nthreads().values())
            if len(waiting) > TASKS_PER_THREAD * threads:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


class _Texts(list[str]):
    """Dask searches a plain list for the names of tasks, and a text could be one."""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, distributed.CancelledError, distributed.KilledWorker) as error:
        cause = str(error).partition("\n")[0]
        raise IlkError(f"the cluster failed ({cause}); mend it, and run again to resume") from error


@contextmanager
def connect(address: str, payload: WorkerPayload) -> Iterator[Cluster]:
    """`LOCAL` starts a worker process for each core, on loopback."""
    with ExitStack() as stack:
        target = stack.enter_context(_local()) if address == LOCAL else address
        try:
            client = stack.enter_context(
                distributed.Client(target, timeout=PATIENCE, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise IlkError(
                f"no Dask scheduler answers at {quote(address)}; "
                f"give its address, as in tcp://HOST:8786, or {LOCAL}"
            ) from error
        try:
            client.wait_for_workers(1, PATIENCE)
        except TimeoutError:
            warn("the scheduler has no workers; waiting for one")
        try:
            for name in client.run_on_scheduler(_abandoned):
                client.unregister_worker_plugin(name)
            client.register_plugin(_Delivery(payload), PLUGIN + client.id)
        except ImportError as error:
            raise IlkError(f"the cluster lacks {error.name}; install ilk on all of it") from error
        del payload
        try:
            yield Cluster(client)
        finally:
            with suppress(OSError):
                client.unregister_worker_plugin(PLUGIN + client.id)


@contextmanager
def _local() -> Iterator[Any]:
    """The workers' files hold the examples, so this process deletes them even if a worker dies."""
    with (
        tempfile.TemporaryDirectory(prefix=PLUGIN) as scratch,
        distributed.LocalCluster(
            n_workers=cores(),
            threads_per_worker=1,
            memory_limit=None,
            host=LOOPBACK,
            # The scheduler serves HTTP even with no dashboard, and on port 8787 unless told.
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=scratch,
            preload=[DEAF_TO_CTRL_C],
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
