"""A torch module, which gives gradients by autograd."""

from typing import Any

import numpy as np

from blunt._types import Floats, Indices
from blunt.budgets.fitted import FittedBudget
from blunt.evasion.models.base import class_name
from blunt.evasion.models.steps import Preprocessing
from blunt.evasion.modules import ModuleFunction

# Steps whose derivative is 0, or underflows. They are differentiated as the identity, as in
# Athalye, Carlini and Wagner (2018), "Obfuscated gradients give a false sense of security".
_ROUNDING = ("RoundBackward", "FloorBackward", "CeilBackward", "TruncBackward", "SignBackward")
_SQUASHING = ("SoftmaxBackward", "SigmoidBackward", "LogSoftmaxBackward", "LogSigmoidBackward")


def read(learner: Any, preprocessing: Preprocessing) -> "Network | None":
    is_function = class_name(learner) == "blunt.FunctionClassifier"
    if is_function and isinstance(learner.function, ModuleFunction):
        return Network(learner.function, learner.output != "logits", preprocessing.budget)
    return None


class Network:
    def __init__(self, function: ModuleFunction, is_squashed: bool, budget: FittedBudget) -> None:
        self._function, self._is_squashed, self._budget = function, is_squashed, budget
        self.flaw: str | None = None

    def gradient(self, rows: Indices, points: Floats, wanted: Floats) -> Floats:
        import torch

        function, found = self._function, None
        try:
            with function.evaluating(), torch.inference_mode(False), torch.enable_grad():
                given = function.tensor(self._budget.as_input(rows, points)).requires_grad_()
                scores = function.forward(given)
                if scores.requires_grad:
                    self._bypass_flat_steps(scores.grad_fn)
                    weights = torch.as_tensor(wanted[:, -scores.shape[1] :]).to(scores)
                    (found,) = torch.autograd.grad(scores, given, weights, allow_unused=True)
        except RuntimeError as error:  # a call to NumPy, integer input, weights from inference mode
            self.flaw = f"could not be taken ({str(error).splitlines()[0]})"
        if found is None:
            self.flaw = self.flaw or "do not reach its input"
            return np.zeros(points.shape)
        return np.asarray(found.nan_to_num().cpu().double().reshape(len(rows), -1))

    def _bypass_flat_steps(self, last: Any) -> None:
        """Rounding anywhere, and the softmax or sigmoid that made the output."""
        waiting, seen = [(last, self._is_squashed)], set()
        while waiting:
            node, is_squashed = waiting.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            name = node.name()
            if name.startswith(_ROUNDING):
                self.flaw = "are 0 where it rounds"
            if name.startswith(_ROUNDING) or (
                is_squashed and name.startswith((*_SQUASHING, "LogBackward"))
            ):
                node.register_hook(lambda _, incoming: incoming)
            is_squashed &= not name.startswith(_SQUASHING)
            waiting += [(parent, is_squashed) for parent, _ in node.next_functions]
