"""What confinement costs: `python tests/benchmarks/confinement.py`. Times are medians."""

import statistics
import tempfile
import time
from pathlib import Path

from sandbox.confine import processes
from sandbox.confine.detect import MECHANISMS, obstacle
from sandbox.confine.nursery import Nursery
from sandbox.confine.policy import Policy
from sandbox.confine.run import run

WATCHED_S = 5


def median_ms(action, repeats, then=lambda _: None):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - started)
        then(result)
    return 1000 * statistics.median(times)


def warden_cpu_percent(child):
    schedule = Path(f"/proc/{processes.describe(child.pid).parent}/schedstat")
    before_ns = int(schedule.read_text().split()[0])
    time.sleep(WATCHED_S)
    return (int(schedule.read_text().split()[0]) - before_ns) / 1e7 / WATCHED_S


def measure(nursery, policy, folder):
    def spawn():
        return nursery.spawn("signal:pause", policy)

    figures = {
        "run `true`, ms": median_ms(lambda: run(["true"], policy, folder, {}, 60), 21),
        "spawn with torch imported, ms": median_ms(spawn, 21, lambda child: child.close()),
    }
    with spawn() as child:
        figures["pause, ms"] = median_ms(child.pause, 201, lambda _: child.resume())
        figures["watching, % of a core"] = warden_cpu_percent(child)
        child.pause()
        figures["watching while paused, % of a core"] = warden_cpu_percent(child)
    return figures


def main():
    with Nursery(["torch"]) as nursery, tempfile.TemporaryDirectory() as folder:
        for isolation in [*(it for it in MECHANISMS if not obstacle(it)), "none"]:
            print(isolation)
            for name, figure in measure(nursery, Policy(isolation=isolation), Path(folder)).items():
                print(f"  {name}: {figure:.3g}")


if __name__ == "__main__":
    main()
