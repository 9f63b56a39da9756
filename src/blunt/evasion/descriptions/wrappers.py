"""Looks inside pipelines, searches, thresholds and calibrators for the steps and the learner."""

from typing import Any

from blunt._names import class_name, positions_among
from blunt.evasion.descriptions.base import Unrecognised

# The attribute in which each of these wrappers keeps the model that it passes its calls on to.
_DELEGATES = {
    "sklearn.GridSearchCV": "best_estimator_",
    "sklearn.RandomizedSearchCV": "best_estimator_",
    "sklearn.HalvingGridSearchCV": "best_estimator_",
    "sklearn.HalvingRandomSearchCV": "best_estimator_",
    "sklearn.FrozenEstimator": "estimator",
    "blunt.TwoStageClassifier": "estimator_",
    "blunt.RobustClassifier": "estimator_",
}
THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")
_PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
_ENSEMBLES = (
    "sklearn.VotingClassifier",
    "sklearn.StackingClassifier",
    "sklearn.OneVsRestClassifier",
)
_CERTIFIED = "blunt.CertifiedBoostingClassifier"
_METHODS = {"predict", "predict_proba", "decision_function", "transform"}


def unwrap(model: Any, *, by_probability: bool = False) -> tuple[list[Any], Any]:
    """The steps that a row passes through, in order, and the learner at their end.

    The thresholds and calibrators around the learner are left out, because each is a monotone
    function of its raw score. `by_probability` says that the decision is made from probabilities.
    """
    *steps, learner = chain(model)
    name = class_name(learner)
    if name == "blunt.Wrapped":
        if learner.columns is not None:
            steps.append(learner.columns)
        inner = learner.model
        by_probability = by_probability or learner.threshold is not None
    elif name in THRESHOLDS:
        inner = getattr(learner, "estimator_", learner.estimator)
        by_probability = by_probability or learner.response_method != "decision_function"
    elif name == "sklearn.CalibratedClassifierCV":
        if len(learner.classes_) > 2 or len(learner.calibrated_classifiers_) > 1:
            raise Unrecognised(
                "a calibrator is monotone only for one model of two classes; calibrate with "
                "ensemble=False, or a FrozenEstimator"
            )
        inner = learner.calibrated_classifiers_[0].estimator
        by_probability = False
    else:
        is_libsvm = name in ("sklearn.SVC", "sklearn.NuSVC")
        if is_libsvm and by_probability and hasattr(learner, "predict_proba"):
            raise Unrecognised(
                "libsvm's probabilities are not a monotone function of its margin; use "
                "CalibratedClassifierCV with ensemble=False"
            )
        return steps, learner
    inner_steps, learner = unwrap(inner, by_probability=by_probability)
    return steps + inner_steps, learner


def chain(model: Any) -> list[Any]:
    """The steps and the last part of a model, with pipelines flattened and delegates replaced.

    Raises `Unrecognised` if a method such as `predict` was replaced on one of the objects.
    """
    if model is None or isinstance(model, str):  # "passthrough"
        return []
    name = class_name(model)
    if replaced := _METHODS & getattr(model, "__dict__", {}).keys():
        raise Unrecognised(f"the {type(model).__name__}'s {min(replaced)} was replaced")
    if name in _PIPELINES:
        used = (step for _, step in model.steps if not hasattr(step, "fit_resample"))
        return [part for step in used for part in chain(step)]
    return chain(getattr(model, _DELEGATES[name])) if name in _DELEGATES else [model]


def parts_of(model: Any) -> list[Any]:
    """The steps and the learner that a row passes through, whether or not a proof could follow it.

    Unlike `chain`, this also looks inside thresholds and calibrators. Of the several models in a
    calibrator, it takes the first.
    """
    if model is None or isinstance(model, str):  # "passthrough"
        return []
    name = class_name(model)
    if name in _PIPELINES:
        used = (step for _, step in model.steps if not hasattr(step, "fit_resample"))
        return [part for step in used for part in parts_of(step)]
    inner = None
    if name in _DELEGATES:
        inner = getattr(model, _DELEGATES[name], None)
    elif name in THRESHOLDS:
        inner = getattr(model, "estimator_", model.estimator)
    elif name == "sklearn.CalibratedClassifierCV" and hasattr(model, "calibrated_classifiers_"):
        inner = model.calibrated_classifiers_[0].estimator
    return [model] if inner is None else parts_of(inner)


def members_of(model: Any) -> list[Any]:
    """The models to which an ensemble gives its rows as they came. Any other model has none."""
    return list(getattr(model, "estimators_", ())) if class_name(model) in _ENSEMBLES else []


def first_part(model: Any) -> Any:
    return next(iter(parts_of(model)), model)


def last_part(model: Any) -> Any:
    return next(reversed(parts_of(model)), model)


def own_threshold(model: Any) -> float | None:
    """The threshold that was fixed, tuned or stored for a model, or None."""
    *_, last = chain(model)
    name = class_name(last)
    if name == "blunt.Wrapped":
        found = own_threshold(last.model) if last.threshold is None else last.threshold
    elif name in THRESHOLDS:
        found = getattr(last, "best_threshold_", getattr(last, "threshold", None))
    elif name == _CERTIFIED:
        found = getattr(last, "threshold_", None)
    else:
        found = None
    return None if found in (None, "auto") else float(found)


def own_positive(model: Any) -> int | None:
    """The position of the positive class that one of blunt's own models stores, or None."""
    last = last_part(model)
    if class_name(last) == "blunt.Wrapped":
        return own_positive(last.model) if last.threshold is None else int(last.positive)
    label = getattr(last, "pos_label_", None) if class_name(last) == _CERTIFIED else None
    return None if label is None else positions_among([label], last.classes_.tolist())[0]
