"""Times a job and finds its peak memory, in a process of its own. Memory is read from /proc."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    value: object
    seconds: float
    megabytes: float  # the peak, beyond imports and input
    total_megabytes: float


def measure(job, load, warm_up_rows=400) -> Measured:
    """Run `job(*load())`, after a small run that imports and compiles what it needs."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, job, load, warm_up_rows).result()


def _measure_here(job, load, warm_up_rows):
    X, y = load()
    step = len(y) // warm_up_rows | 1  # odd, in case the classes alternate
    job(X[::step], y[::step])
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _megabytes("VmRSS")
    value, seconds = timed(job, X, y)
    peak = _megabytes("VmHWM")
    return Measured(value=value, seconds=seconds, megabytes=peak - before, total_megabytes=peak)


def _megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status).group(1)) * 1024 / 1e6


def timed(job, *arguments, **options):
    """The job's value and its seconds, in this process."""
    start = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - start


def cpu_timed(job, *arguments, **options):
    """The job's value and the CPU seconds that this process spent on it."""
    start = time.process_time()
    return job(*arguments, **options), time.process_time() - start


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
