"""A Ray cluster's devices: a worker for each GPU, or for each node's processor."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sandbox.errors import MachineError, SandboxError
from sandbox.pool.site import Capacity
from sandbox.pool.worker import Worker
from sandbox.problem import Problem
from sandbox.settings import Settings

try:
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError as error:
    raise MachineError("--ray needs Ray. Run: pip install 'fuseloop[ray]'") from error

_CONNECT_TIMEOUT_S = 10
_START_TIMEOUT_S = 60


class _Post(NamedTuple):
    """A device on a node, and its share of the cores."""

    node: str
    host: str
    device: str
    number: int
    cores: int


class RemoteStation:
    def __init__(self, post: _Post, isolate: bool, allow_read: Sequence[str]) -> None:
        where = f"{post.host} (node {post.node[:8]})"
        self.name = where if post.device == "cpu" else f"worker {post.number + 1} of {where}"
        actor: Any = ray.remote(Worker)
        self._actor = actor.options(
            num_cpus=post.cores,
            num_gpus=int(post.device != "cpu"),
            max_concurrency=max(2, post.cores),
            scheduling_strategy=NodeAffinitySchedulingStrategy(post.node, soft=False),
        ).remote(post.device, isolate, allow_read)
        self.greeting = self._actor.greet.remote()
        self.is_lost = False

    def call(
        self, method: str, problem: Problem, settings: Settings, *args: object, **options: object
    ) -> Any:
        # Once we have closed, Ray may have been shut down, and a call would start a new one.
        if self.is_lost:
            raise MachineError("The Ray worker was lost.")
        try:
            result = ray.get(self._actor.call.remote(method, problem, settings, *args, **options))
        except RayError as error:
            self.dismiss()
            raise MachineError(f"The Ray worker was lost: {_last_line(error)}") from error
        if isinstance(result, SandboxError):
            raise result
        return result

    def obstacle(self) -> str | None:
        """Why it cannot take work, if it has not started."""
        try:
            ray.get(self.greeting, timeout=0)
        except TimeoutError:
            return "other jobs may hold its device"
        except RayError as error:
            return _last_line(error)
        return None

    def dismiss(self) -> None:
        if not self.is_lost:
            self.is_lost = True
            ray.kill(self._actor)


class Cluster:
    """Implements `Site`. Workers start when first needed, and on nodes that join later too."""

    def __init__(self, address: str, isolate: bool = True, allow_read: Sequence[str] = ()) -> None:
        _connect(address)
        self._isolate, self._allow_read = isolate, tuple(allow_read)
        self._stations: dict[_Post, RemoteStation] = {}
        self._is_closed = False

    def close(self) -> None:
        """Gives the devices back. Calls that are waiting on one raise `MachineError`."""
        self._is_closed = True
        for station in self._stations.copy().values():
            station.dismiss()

    def stations(self, settings: Settings) -> Sequence[RemoteStation]:
        if self._is_closed:
            raise MachineError("The judges have been stopped.")
        posts = _posts(settings.on_gpu)
        if not posts:
            wanted = "GPU. Add a node, or give --device cpu" if settings.on_gpu else "CPU to offer"
            raise MachineError(f"The Ray cluster has no {wanted}.")
        self._fill(posts)
        obstacles = {self._stations[post]: self._stations[post].obstacle() for post in posts}
        if ready := [station for station, obstacle in obstacles.items() if obstacle is None]:
            return ready
        station, obstacle = obstacles.popitem()
        raise MachineError(f"No Ray worker has started. On {station.name}: {obstacle}.")

    def capacity(self, settings: Settings) -> Capacity:
        posts = _posts(settings.on_gpu)
        return Capacity(len(posts), sum(max(2, post.cores) for post in posts))

    def _fill(self, posts: Sequence[_Post]) -> None:
        """Waits for them all, or the first to start would get every problem."""
        vacant = [p for p in posts if p not in self._stations or self._stations[p].is_lost]
        for post in vacant:
            self._stations[post] = RemoteStation(post, self._isolate, self._allow_read)
        if greetings := [self._stations[post].greeting for post in vacant]:
            ray.wait(greetings, num_returns=len(greetings), timeout=_START_TIMEOUT_S)


def has_gpu(address: str) -> bool:
    _connect(address)
    return bool(_posts(on_gpu=True))


def _posts(on_gpu: bool) -> list[_Post]:
    posts = []
    for node in ray.nodes():
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        count = (gpus if on_gpu else min(cores, 1)) if node["Alive"] else 0
        device = "cuda" if on_gpu else "cpu"
        posts += [
            _Post(node["NodeID"], node["NodeManagerHostname"], device, number, cores // count)
            for number in range(count)
        ]
    # Each node's first GPU comes before any second, which spreads the compilers.
    return sorted(posts, key=lambda post: post.number)


def _connect(address: str) -> None:
    """For the life of the process. It never starts a cluster."""
    if ray.is_initialized():
        return
    if address != "auto":
        _knock(address)
    # Whatever `log_to_driver` says, Ray would report a lost node on stdout, among our results.
    ray._private.worker._worker_logs_enabled = False
    try:
        with _keeping_sigterm():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise MachineError(f"Cannot join Ray at {address}: {_last_line(error)}") from error


def _knock(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise MachineError(
            f"No Ray head answers at {address}: {error}. Start one with `ray start --head`."
        ) from error


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray replaces the handler with one that exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _last_line(error: Exception) -> str:
    """Two sentences of it at most: what went wrong, and what to do."""
    sentences = str(error).strip().rpartition("\n")[2].split(". ")
    return ". ".join(sentences[:2]).rstrip(".")
