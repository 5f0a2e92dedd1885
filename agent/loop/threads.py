"""Runs blocking calls side by side."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def gather(call: Callable[[Item], Result], items: Sequence[Item], at_once: int) -> list[Result]:
    """Every item gets its turn, even after a failure; the first failure is then raised.

    The threads are daemons, which an executor's are not, so that Ctrl-C need not wait for them.
    """
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    failures: list[Exception] = []

    def serve() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = call(item)
            except Exception as error:
                failures.append(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in items[:at_once]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
