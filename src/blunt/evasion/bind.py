"""The first stage of scoring: settle once what a model is given, and what its answers mean.

Python and the command line both come here, so they attack the same model with the same attacker.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from blunt._messages import message, warn
from blunt.budgets.advice import advise
from blunt.budgets.budget import Budget, largest_radius, require_budget
from blunt.budgets.fitted import FittedBudget
from blunt.budgets.fitting import fit_budget
from blunt.budgets.fitting.later_rows import for_conforming
from blunt.errors import InputWarning
from blunt.evasion.calls import (
    TRIAL_ROWS,
    Call,
    Ranges,
    first_that_works,
    plain_functions,
    with_all_levels,
    with_integers,
)
from blunt.evasion.conform import Conformed, conform
from blunt.evasion.descriptions.wrappers import own_positive
from blunt.evasion.libraries import function_of
from blunt.evasion.libraries.base import ModelFunction
from blunt.evasion.libraries.mlflow import native_model
from blunt.evasion.matching import ModelColumns, OnFileRows, column_steps
from blunt.evasion.operating_point import class_names, class_order, positive_of
from blunt.evasion.outputs import OUTPUT_OPTION, OUTPUTS, FunctionClassifier, Output, guess_output
from blunt.evasion.reversal import reversal_cautions
from blunt.evasion.target import Target, by_class
from blunt.evasion.wrapped import Wrapped


@dataclass(frozen=True, kw_only=True)
class BoundModel:
    """A model, and the attacker that faces it on some rows.

    Attributes:
        classifier: The model with scikit-learn's methods. It takes what `budget.as_input` gives.
        budget: What each row may do.
        output: What the model returns. None if it is a classifier itself.
        order: The position of each of the rows' classes among the classifier's.
        positive: The position of the positive class among the classifier's, if there is one.
        needs_threshold: Whether the model gives a single score, and no label without a threshold.
        advice: What each column may do, and every caution of which the user was warned.
        notes: What else was assumed about the model.
    """

    classifier: Any
    budget: FittedBudget
    output: Output | None
    order: list[int]
    positive: int | None
    needs_threshold: bool
    advice: tuple[str, ...]
    notes: list[str]

    @property
    def classes(self) -> list[Any]:
        return list(np.asarray(self.classifier.classes_).tolist())


def bind(
    model: Any,
    X: Any,
    y: Any,
    budget: Budget,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    output: Output | None = None,
) -> BoundModel:
    """Bind a model to labelled rows and a budget, and warn of what is assumed about them.

    The arguments are those of `robust_score`.
    """
    if output is not None and output not in OUTPUTS:
        raise ValueError(f"output must be None or one of {list(OUTPUTS)}; got {output!r}")
    source = model if isinstance(model, OnFileRows) else None
    model = native_model(model if source is None else source.model)

    # Fit the budget to the rows as the model understands them.
    X, budget = for_conforming(require_budget(budget), X)
    conformed = conform(model, X, budget)
    with conformed.expecting_text():
        fitted = fit_budget(
            conformed.budget, conformed.X, y, sample_weight, for_model=True, min_classes=1
        )
    advice = (*advise(fitted), *advise_on(conformed))

    # Find a call that works.
    steps = column_steps(conformed.schema, conformed.match, conformed.X, source)
    function = function_of(model)
    calls = _calls(model, function, steps, X, fitted)
    try:
        working = first_that_works(calls, fitted)
    except Exception as error:
        # If a column was not found, that is the likelier cause of the failure.
        raise conformed.match.lacking or error from None
    fitted, cautions = with_integers(fitted, working.integers | _cast_to_integers(conformed))
    if function is not None and function.caution is not None:
        cautions.append(function.caution)

    # Make a classifier of the model.
    if function is None and _is_classifier(model):
        _refuse_output(model, output)
        reading = _Reading(classifier=model, output=None)
    else:
        reading = _read_function(model, function, working.call, fitted, output)
        precision = getattr(function or working.call.function, "precision", 0)
        fitted = _at_precision(fitted, precision)
    classifier = _wrapped(reading.classifier, working.call.columns, function)
    fitted = with_all_levels(classifier, working.call, fitted, conformed.match.known)

    # Match its classes to the rows' labels.
    labels = fitted.data.classes
    names = class_names(model, classifier)
    is_unnamed = reading.output is not None and names == list(range(len(names)))
    order = class_order(names, labels, pos_label, unnamed=is_unnamed)
    positive = positive_of(names, labels, order, pos_label, budget, own_positive(classifier))
    cautions += reading.cautions
    cautions += reversal_cautions(Target(classifier, fitted, "label", order), names)
    for caution in cautions:
        warn(caution)
    return BoundModel(
        classifier=classifier,
        budget=fitted,
        output=reading.output,
        order=order,
        positive=positive,
        needs_threshold=reading.needs_threshold,
        advice=(*advice, *map(str, cautions)),
        notes=reading.notes,
    )


def advise_on(conformed: Conformed) -> list[str]:
    """Warn of what `conform` changed or found doubtful, and return the warnings' text."""
    # Freezing a column changes nothing while the radius is 0.
    changes = conformed.notes if largest_radius(conformed.budget) else []
    for words in changes + conformed.cautions:
        warn(words, InputWarning)
    return changes + conformed.cautions


def as_classifier(model: Any, budget: FittedBudget) -> Any:
    """The model as a classifier for training. A plain function's outputs are taken as logits.

    That is safe in training, where only the order of the outputs matters.
    """
    if _is_classifier(model):
        return model
    X = budget.data.container
    function = function_of(model)
    call = first_that_works(_calls(model, function, [None], X, budget), budget).call
    output: Output | None = "logits" if function is None else None
    return _read_function(model, function, call, budget, output).classifier


def is_random(target: Target) -> bool:
    """Whether a row's scores change from call to call, or with the other rows in the call."""
    budget = target.budget
    n_rows = len(budget.points)
    rows = np.arange(0, n_rows, n_rows // TRIAL_ROWS + 1)
    first = target.scores(rows, budget.points[rows])
    some = np.arange(len(rows))[::-2]  # every other row, in reverse order
    again = target.scores(rows[some], budget.points[rows[some]])
    precision = max(budget.data.precision.max(), 2.0**-16)
    score_size = max(np.abs(first).max(), 1e-3)
    noise = 16 * precision * score_size
    return bool(np.abs(again - first[some]).max() > noise)


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict") and hasattr(model, "classes_")


def _calls(
    model: Any,
    function: ModelFunction | None,
    steps: list[ModelColumns | None],
    X: Any,
    budget: FittedBudget,
) -> list[Call]:
    """Ways to ask the model, the likeliest first."""
    if function is not None and function.has_scores:
        return [Call(function, step) for step in steps]
    if function is not None:
        return [Call(function.labels, step, gives_labels=True) for step in steps]
    if _is_classifier(model):
        return [Call(model.predict, step, gives_labels=True) for step in steps]
    return [Call(each) for each in plain_functions(model, X, budget.data.container)]


def _cast_to_integers(conformed: Conformed) -> Ranges:
    """The columns that the model would silently truncate, with the range of each one's type."""
    whole = conformed.schema.whole
    places = conformed.match.places
    if conformed.schema.width is None and whole:  # one integer input, of any number of columns
        return dict.fromkeys(places, next(iter(whole.values())))
    return {places[k]: ends for k, ends in whole.items()}


@dataclass(frozen=True)
class _Reading:
    """A classifier made of a model, with what was assumed. `BoundModel` explains the fields."""

    classifier: Any
    output: Output | None
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    needs_threshold: bool = False


def _read_function(
    model: Any,
    function: ModelFunction | None,
    call: Call,
    budget: FittedBudget,
    output: Output | None,
) -> _Reading:
    """Make a classifier of a function, guessing its kind of output if nobody says what that is.

    `function` is the wrapper that the model's library provides. It is None for a torch module and
    for a function of the user's own.
    """
    traits = function or ModelFunction()
    if traits.output not in (None, output):
        _refuse_output(model, output)
    n_rows = len(budget.points)
    is_output_unknown = output is None and traits.output is None
    needs_all_rows = traits.has_labels or is_output_unknown
    rows = np.arange(n_rows if needs_all_rows else 1)
    clean = budget.as_input(rows, budget.points[rows])
    traits.observe(call.model_input(clean), budget.data.classes)
    if not traits.has_scores:
        _refuse_output(model, output)
        classifier = FunctionClassifier(traits, None, np.array(traits.classes))
        return _Reading(classifier=classifier, output=None)

    outputs = call(budget.as_input(rows, budget.points[rows]))
    notes: list[str] = []
    cautions: list[str] = []
    output = output or traits.output
    if output is None and traits.is_regression:
        output = "scores"
    if output is None:
        labels = budget.data.classes
        output = guess_output(outputs, has_positives=len(labels) > 1 or 1 in labels)
        said = f"The model's outputs were taken to be {output}. If they are not, set "
        guess = message(said, OUTPUT_OPTION, ".")
        if outputs.shape[1] == 1 and output != "logits" and not traits.has_labels:
            cautions.append(guess)  # as logits, they would give other labels
        else:
            notes.append(guess)
    classes = traits.classes or range(by_class(outputs).shape[1])
    return _Reading(
        classifier=FunctionClassifier(call.function, output, np.array(classes)),
        output=output,
        notes=notes,
        cautions=cautions,
        needs_threshold=output == "scores" and outputs.shape[1] == 1 and not traits.has_labels,
    )


def _refuse_output(model: Any, output: Output | None) -> None:
    """Raise if the user gave `output`. Call this for a model that says itself what it returns."""
    if output is not None:
        said = f"a {type(model).__name__} like this says itself what it returns; leave it out"
        raise ValueError(message(OUTPUT_OPTION, " is for functions and torch modules, and ", said))


def _at_precision(budget: FittedBudget, precision: float) -> FittedBudget:
    """The budget with at least this rounding in every column.

    A model that casts its input to float32 is then given only points that this type can hold.
    """
    coarser = np.maximum(budget.data.precision, precision)
    return budget.on(replace(budget.data, precision=coarser))


def _wrapped(classifier: Any, columns: ModelColumns | None, function: ModelFunction | None) -> Any:
    """The classifier behind its step for columns and at its stored threshold, if it has either."""
    stored = None if function is None else function.threshold
    if stored is not None:
        return Wrapped(classifier, columns, threshold=stored.probability, positive=stored.positive)
    return classifier if columns is None else Wrapped(classifier, columns)
