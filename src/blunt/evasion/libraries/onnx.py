"""ONNX files and sessions."""

from pathlib import Path
from typing import Any

import numpy as np

from blunt._names import class_name, positions_among
from blunt.data import frames
from blunt.evasion.descriptions.steps import Preprocessing
from blunt.evasion.libraries import onnx_learner
from blunt.evasion.libraries.base import FileFormat, ModelFunction, Schema
from blunt.evasion.libraries.onnx_graph import ONLY_FATAL, Graph
from blunt.evasion.libraries.onnx_inputs import dtype_of, feed_of, row_size, takes_columns
from blunt.evasion.outputs import guess_output
from blunt.evasion.target import by_class


def load(path: Path, trust: bool) -> Any:
    import onnxruntime

    # A converted LightGBM model declares one label for any number of rows, so each call warns.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ONLY_FATAL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _is_model_protobuf(head: bytes, members: list[str]) -> bool:
    return head.startswith(b"\x08")  # the tag of a model's first field, its IR version


FORMATS = [FileFormat("an ONNX model", _is_model_protobuf, load)]


def _is_session(model: Any) -> bool:
    return class_name(model) == "onnxruntime.InferenceSession"


def schema(model: Any) -> Schema | None:
    if not _is_session(model):
        return None
    inputs = model.get_inputs()
    by_name = takes_columns(inputs)
    width = len(inputs) if by_name else row_size(inputs[0])
    # If the graph leaves the width open, the position -1 stands for all columns.
    places = range(width) if width is not None else [-1]
    dtypes = {k: dtype_of(inputs[k if by_name else 0]) for k in places}
    return Schema(
        names=[each.name for each in inputs] if by_name else None,
        width=width,
        as_matrix=not by_name,
        encoded=Graph(model).encoded_inputs(width) if width else {},
        words=[k for k, dtype in dtypes.items() if by_name and dtype.kind == "O"],
        whole={k: frames.integer_range(each) for k, each in dtypes.items() if each.kind in "biu"},
    )


def function(model: Any) -> "SessionFunction | None":
    return SessionFunction(model) if _is_session(model) else None


def describe(learner: Any, preprocessing: Preprocessing) -> Any:
    inner = getattr(learner, "function", None)
    if not isinstance(inner, SessionFunction):
        return None
    return onnx_learner.describe(inner.graph, inner.outputs, preprocessing)


class SessionFunction(ModelFunction):
    """An ONNX session as a function of rows.

    The scores are the graph's first output of floats. If the graph also gives labels, those decide
    the predictions.
    """

    def __init__(self, session: Any) -> None:
        self._session = session
        self.graph = Graph(session)
        self._inputs = session.get_inputs()
        outputs = session.get_outputs()
        scores = [each.name for each in outputs if "float" in each.type or "double" in each.type]
        labels = [each.name for each in outputs if each.name not in scores and _is_label(each)]
        if not scores and not labels:
            raise ValueError("the ONNX model gives no labels and no scores; export it with either")
        self._scores_output = scores[0] if scores else None
        self._labels_output = labels[0] if labels else None
        self.outputs = scores[:1] + labels[:1]
        self.has_scores = bool(scores)
        self.has_labels = bool(labels)
        self._is_reversed = False
        # If the learner is one that we describe, its description allows for the cast to floats.
        if onnx_learner.learner_of(self.graph) is None:
            floats = [dtype_of(each) for each in self._inputs if dtype_of(each).kind == "f"]
            self.precision = max((float(np.finfo(dtype).eps) for dtype in floats), default=0.0)

    def __call__(self, X: Any) -> Any:
        scores = self._run(self._scores_output, X)
        return -scores if self._is_reversed else scores

    def labels(self, X: Any) -> Any:
        return self._run(self._labels_output, X).ravel()

    def observe(self, X: Any, labels: list[Any]) -> None:
        """Find the classes, and check our reading of the scores against the model's own labels."""
        scores = self(X) if self.has_scores else None
        if not self.has_labels:
            self.is_regression = self.graph.is_regression(self._scores_output)
            return
        predicted = self.labels(X).tolist()
        n_classes = None if scores is None else by_class(scores).shape[1]
        self.classes = (
            self.classes
            or self.graph.classes(self._labels_output)
            or _guess_classes(predicted, labels, n_classes)
        )
        if scores is not None:
            self._check_scores(scores, predicted, self.classes)

    def _check_scores(self, scores: Any, predicted: list[Any], classes: list[Any]) -> None:
        """Stop using the scores, or reverse them, if they disagree with the predicted labels."""
        class_scores = by_class(scores)
        n_classes = class_scores.shape[1]
        if n_classes != len(classes):  # an SVC may give one score for each pair of classes
            self.has_scores = False
            return
        # Probabilities may be cut at any threshold, so they need not agree with the labels.
        if guess_output(scores, has_positives=True) == "logits" or scores.shape[1] == 1:
            best = class_scores.argmax(axis=1)
            agreement = np.mean(best == np.array(positions_among(predicted, classes)))
            if n_classes > 2:
                self.has_scores = bool(agreement > 0.5)
            elif scores.min() < 0:  # a converted SVC gives its two margins the other way round
                self._is_reversed = bool(agreement < 0.1)

    def _run(self, output: str | None, X: Any) -> Any:
        """Compute one output, as (rows, columns), in batches if the graph fixes their size."""
        given = feed_of(self._inputs, X)
        n_rows = X.shape[0]
        fixed_size = self._inputs[0].shape[0]
        size = fixed_size if isinstance(fixed_size, int) else n_rows
        parts = []
        for start in range(0, n_rows, size):
            rows = np.minimum(np.arange(start, start + size), n_rows - 1)  # pads with the last row
            feed = {name: cells[rows] for name, cells in given.items()}
            (answer,) = self._session.run([output], feed)
            if isinstance(answer, list):  # a mapping from classes to scores for each row
                self.classes = self.classes or list(answer[0])
                answer = [[row[label] for label in self.classes] for row in answer]
            parts.append(np.reshape(answer, (size, -1)))
        return np.concatenate(parts)[:n_rows]


def _is_label(output: Any) -> bool:
    """Whether an output has one value for each row, and is not the list of all classes."""
    is_class_list = output.name == "class_labels"
    return output.type.startswith("tensor") and row_size(output) == 1 and not is_class_list


def _guess_classes(predicted: list[Any], labels: list[Any], n_classes: int | None) -> list[Any]:
    """The classes of a graph that lists none, from its predictions and the data's labels.

    Such a graph computes its labels, for example with an argmax or an outlier detector's sign.
    """
    seen = set(predicted)
    if seen <= {-1, 1} and (-1 in seen or -1 in labels):
        return [-1, 1]
    is_text = all(isinstance(label, str) for label in seen)
    of_same_type = {label for label in labels if isinstance(label, str) == is_text}
    if is_text:
        return sorted(seen | of_same_type)
    if not n_classes:
        n_classes = int(max(1, *seen, *of_same_type)) + 1
    return list(range(n_classes))
