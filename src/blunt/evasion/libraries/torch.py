"""torch's files, and its modules, which give gradients by autograd."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import class_name
from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.libraries.base import FileFormat, Refused
from blunt.evasion.modules import ModuleFunction
from blunt.evasion.outputs import Output
from blunt.evasion.target import by_class

# Steps whose derivative is 0, or underflows. They are differentiated as the identity, as in
# Athalye, Carlini and Wagner (2018), "Obfuscated gradients give a false sense of security".
_ROUNDING = ("RoundBackward", "FloorBackward", "CeilBackward", "TruncBackward", "SignBackward")
_SQUASHING = ("SoftmaxBackward", "SigmoidBackward", "LogSoftmaxBackward", "LogSigmoidBackward")
# Before version 1.6, torch.save wrote a run of pickles, of which the first is this number.
_OLD_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")


def load(path: Path, trust: bool) -> Any:
    """Open an exported program, a TorchScript file or a pickled module. Each can run code."""
    import torch

    members = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    with path.open("rb") as file:
        if any(name.endswith("archive_format") for name in members):
            return torch.export.load(file)
        if any(name.endswith("constants.pkl") for name in members):
            return torch.jit.load(file, map_location="cpu")
        model = torch.load(file, map_location="cpu", weights_only=False)
    if not isinstance(model, torch.nn.Module):
        raise Refused("holds weights but no network; save the module with torch.export.save")
    return model


def _is_torch_file(head: bytes, members: list[str]) -> bool:
    is_archive = any(name.endswith((".pkl", "archive_format")) for name in members)
    return is_archive or (head.startswith(b"\x80") and _OLD_MAGIC in head[:32])


FORMATS = [FileFormat("a torch file", _is_torch_file, load, runs_code=True)]


def describe(learner: Any, preprocessing: Preprocessing) -> "Network | None":
    is_function = class_name(learner) == "blunt.FunctionClassifier"
    if is_function and isinstance(learner.function, ModuleFunction):
        return Network(learner.function, learner.output, preprocessing.budget)
    return None


class Network:
    """A torch module that gives gradients.

    `flaw` completes the sentence "the model's gradients ...", if they proved unreliable.
    """

    def __init__(self, function: ModuleFunction, output: Output, budget: FittedBudget) -> None:
        self._function = function
        self._output = output
        self._budget = budget
        self.flaw: str | None = None

    def gradient(self, rows: Indices, points: Floats, weigh: Callable[[Floats], Floats]) -> Floats:
        """The gradient at each point of its scores' weighted sum. `weigh` gives the weights.

        The gradient is zero where autograd fails, and `flaw` then says why.
        """
        import torch

        function = self._function
        found = None
        try:
            with function.evaluating(), function.differentiable():
                given = function.tensor(self._budget.as_input(rows, points)).requires_grad_()
                scores = function.forward(given)
                if scores.requires_grad:
                    self._bypass_flat_steps(scores.grad_fn)
                    logits = self._as_logits(scores.detach().cpu().double().numpy())
                    # A module with a single output takes only the weight of the last class.
                    class_weights = weigh(logits)[:, -scores.shape[1] :]
                    weights = torch.as_tensor(class_weights).to(scores)
                    (found,) = torch.autograd.grad(scores, given, weights, allow_unused=True)
        except RuntimeError as error:  # a call to NumPy, integer input, weights from inference mode
            self.flaw = f"could not be taken ({str(error).splitlines()[0]})"
        if found is None:
            self.flaw = self.flaw or "do not reach its input"
            return np.zeros(points.shape)
        return np.asarray(found.nan_to_num().cpu().double().reshape(len(rows), -1))

    def _as_logits(self, outputs: Floats) -> Floats:
        """The module's outputs as a logit for each class, up to a constant for each row."""
        if self._output in ("logits", "scores"):
            return by_class(outputs)
        probabilities = outputs if self._output == "probabilities" else np.exp(outputs)
        if probabilities.shape[1] == 1:
            probabilities = np.hstack([1 - probabilities, probabilities])
        return np.log(np.maximum(probabilities, 1e-300))

    def _bypass_flat_steps(self, last: Any) -> None:
        """Make autograd treat flat steps as the identity, in the graph that ends at `last`.

        Those steps are rounding anywhere, and the softmax, sigmoid or logarithm that made the
        output.
        """
        # Each node comes with whether the output's softmax or sigmoid is still to be met.
        waiting = [(last, self._output in ("probabilities", "log-probabilities"))]
        seen = set()
        while waiting:
            node, is_squashed = waiting.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            name = node.name()
            rounds = name.startswith(_ROUNDING)
            made_output = is_squashed and name.startswith((*_SQUASHING, "LogBackward"))
            if rounds:
                self.flaw = "are 0 where it rounds"
            if rounds or made_output:
                node.register_hook(lambda _, incoming: incoming)
            is_squashed = is_squashed and not name.startswith(_SQUASHING)
            waiting += [(parent, is_squashed) for parent, _ in node.next_functions]
