"""Calls a torch module on rows, and leaves it as it was."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from blunt._types import Floats
from blunt.evasion.outputs import scores_in

# Chosen by hand, to bound a network's memory.
ROWS_PER_BATCH = 512


def is_torch_module(model: Any) -> bool:
    torch: Any = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


@dataclass(frozen=True)
class ModuleFunction:
    """A torch module as a function from an array of rows to an array of scores."""

    module: Any
    dtype: Any
    device: Any
    fewest_rows: int = 1  # an exported module may refuse a smaller batch
    most_rows: int = ROWS_PER_BATCH

    @property
    def precision(self) -> float:
        """The relative spacing of the floats that the module is given, or 0 for integers."""
        import torch

        return float(torch.finfo(self.dtype).eps) if self.dtype.is_floating_point else 0.0

    def __call__(self, X: Any) -> Floats:
        import torch

        with self.evaluating(), torch.no_grad():
            return np.asarray(self.forward(self.tensor(X)).cpu().double())

    def tensor(self, X: Any) -> Any:
        """The rows as a dense tensor of the module's type, on its device."""
        import torch

        rows = np.array(X.toarray() if hasattr(X, "toarray") else X, order="C")
        rows = rows.astype(np.float64) if rows.dtype == object else rows
        return torch.as_tensor(rows).to(self.device, self.dtype)

    def forward(self, rows: Any) -> Any:
        """The module's scores for a tensor of rows, as (rows, scores)."""
        import torch

        parts = []
        for part in rows.split(self.most_rows):
            # A batch that is too small is filled up with its last row. Indexing also makes a copy,
            # on which the module may work in place.
            size = max(self.fewest_rows, len(part))
            filled = part[torch.arange(size).clamp(max=len(part) - 1)]
            scores = scores_in(self.module(filled)).reshape(size, -1)
            parts.append(scores[: len(part)])
        return torch.cat(parts)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn dropout and batch statistics off inside the block, and then restore the modes."""
        # An exported module refuses `eval()`, and a frozen one has no mode.
        training = [part for part in self.module.modules() if getattr(part, "training", False)]
        for part in training:
            part.training = False
        try:
            yield
        finally:
            for part in training:
                part.training = True

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """Let torch record gradients inside the block, even if the caller has turned that off."""
        import torch

        # cuDNN differentiates a recurrent layer only in training mode, where dropout is on.
        names = (getattr(part, "original_name", "") for part in self.module.modules())
        is_recurrent = any(isinstance(part, torch.nn.RNNBase) for part in self.module.modules())
        is_recurrent = is_recurrent or any(name in ("RNN", "LSTM", "GRU") for name in names)
        cudnn_setting = torch.backends.cudnn.flags(enabled=False) if is_recurrent else nullcontext()
        with cudnn_setting, torch.inference_mode(False), torch.enable_grad():
            yield


def module_functions(model: Any, X: Any) -> list[ModuleFunction]:
    """Ways to call a module, one for each type of input that it may want, the likeliest first.

    Several types are tried because a frozen module has no parameters that show its type.
    """
    import torch

    module = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    tensors = [t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()]
    device = tensors[0].device if tensors else torch.device("cpu")
    own_types = [tensors[0].dtype] if tensors else []
    if isinstance(X, np.ndarray) and X.dtype.kind in "biu":
        integer_types = [torch.as_tensor(X[:0].copy()).dtype, torch.int64]
    else:
        integer_types = []
    wanted = dict.fromkeys([*own_types, torch.float32, torch.float64, *integer_types])
    fewest, most = _batch_sizes(module)
    return [
        ModuleFunction(module, dtype, device, fewest_rows=fewest, most_rows=most)
        for dtype in wanted
    ]


@contextmanager
def restoring_buffers(model: Any) -> Iterator[None]:
    """Restore a torch module's buffers after the block. Any other model is left alone.

    Some modules update their buffers even when they are not training.
    """
    if not (is_torch_module(model) and hasattr(model, "modules")):
        yield
        return
    import torch

    saved = [
        (part, name, buffer, buffer.clone())
        for part in model.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    try:
        yield
    finally:
        with torch.inference_mode():
            for part, name, buffer, values in saved:
                if getattr(part, name) is not buffer:
                    setattr(part, name, buffer)
                if buffer.shape == values.shape and not torch.equal(buffer, values):
                    buffer.copy_(values)


def _batch_sizes(module: Any) -> tuple[int, int]:
    """The fewest and the most rows for one call. An exported module may have limits of its own."""
    import torch

    if not isinstance(module, torch.fx.GraphModule):
        return 1, ROWS_PER_BATCH
    given = (node.meta.get("val") for node in module.graph.nodes if node.op == "placeholder")
    example_input = next(given, None)
    size = getattr(example_input, "shape", [None])[0]
    if isinstance(size, int):
        return size, size
    if not isinstance(size, torch.SymInt):
        return 1, ROWS_PER_BATCH
    allowed = size.node.shape_env.bound_sympy(size.node.expr)
    fewest = max(int(allowed.lower), 1)
    return fewest, max(int(min(allowed.upper, ROWS_PER_BATCH)), fewest)


def rows_of_loader(X: Any, y: Any) -> tuple[Any, Any]:
    """All the rows and labels of a torch `DataLoader`. Anything else is given back as it is."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(X, torch.utils.data.DataLoader):
        if y is None:
            raise ValueError("y is missing; give one label for each row")
        return X, y
    batches = list(X)
    if y is not None or not all(isinstance(b, list | tuple) and len(b) >= 2 for b in batches):
        raise ValueError("a DataLoader must give batches of (rows, labels), and then takes no y")
    rows = torch.cat([batch[0].cpu() for batch in batches])
    labels = torch.cat([batch[1].cpu() for batch in batches])
    return rows, labels
