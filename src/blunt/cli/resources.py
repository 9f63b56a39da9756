"""The flags for the time, threads, memory, cluster and device that a solver may use."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from blunt.cli.options import OptionGroup, text_option

Threads = Annotated[int | None, Option(help="Use this many threads. [default: one for each core]")]
TimeLimit = Annotated[
    float | None, text_option("SECONDS", "Stop after this long, and give what is proved so far.")
]


@dataclass(frozen=True)
class ResourceOptions(OptionGroup):
    n_jobs: Threads = None
    max_memory: Annotated[
        str | None, text_option("SIZE", "Allocate at most this much memory, such as 2GB.")
    ] = None
    scheduler: Annotated[
        str | None, text_option("ADDRESS", "Scan the pairs of rows on this Dask cluster.")
    ] = None
    device: Annotated[
        str | None,
        text_option("NAME", "Scan the pairs of rows on this torch device, such as cuda."),
    ] = None

    @contextmanager
    def connected(self) -> Iterator[dict[str, Any]]:
        """Connect to any Dask cluster, and yield the keyword arguments for `attack` or `floor`."""
        with client_at(self.scheduler) as client:
            yield {
                "n_jobs": self.n_jobs,
                "max_memory": self.max_memory,
                "client": client,
                "device": self.device,
            }


def client_at(address: str | None) -> Any:
    """A context manager that gives a Dask client, or None without an address."""
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs a package: pip install distributed") from None
    try:
        return Client(address, set_as_default=False)
    except OSError:
        raise ValueError(
            f"no Dask scheduler answers at {address}; start it, or check the address"
        ) from None
