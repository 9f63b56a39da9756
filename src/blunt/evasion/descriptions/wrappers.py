"""Looks inside pipelines, searches, thresholds and calibrators for the steps and the learner."""

from typing import Any

from blunt._names import class_name
from blunt.evasion.descriptions.base import Unrecognised

# Where each keeps the model that it passes its calls on to.
_DELEGATES = {
    "sklearn.GridSearchCV": "best_estimator_",
    "sklearn.RandomizedSearchCV": "best_estimator_",
    "sklearn.HalvingGridSearchCV": "best_estimator_",
    "sklearn.HalvingRandomSearchCV": "best_estimator_",
    "sklearn.FrozenEstimator": "estimator",
    "blunt.TwoStageClassifier": "estimator_",
    "blunt.RobustClassifier": "estimator_",
}
_THRESHOLDS = ("sklearn.FixedThresholdClassifier", "sklearn.TunedThresholdClassifierCV")
_METHODS = {"predict", "predict_proba", "decision_function", "transform"}


def unwrap(model: Any, *, by_probability: bool = False) -> tuple[list[Any], Any]:
    """The steps that a row passes through, in order, and the learner at their end.

    Whatever is passed over on the way out is a monotone function of the learner's raw score.
    """
    *steps, learner = chain(model)
    name = class_name(learner)
    if name == "blunt.Wrapped":
        steps += [] if learner.columns is None else [learner.columns]
        inner, by_probability = learner.model, by_probability or learner.threshold is not None
    elif name in _THRESHOLDS:
        by_probability |= learner.response_method != "decision_function"
        inner = getattr(learner, "estimator_", learner.estimator)
    elif name == "sklearn.CalibratedClassifierCV":
        if len(learner.classes_) > 2 or len(learner.calibrated_classifiers_) > 1:
            raise Unrecognised(
                "a calibrator is monotone only for one model of two classes; calibrate with "
                "ensemble=False, or a FrozenEstimator"
            )
        inner, by_probability = learner.calibrated_classifiers_[0].estimator, False
    else:
        is_libsvm = name in ("sklearn.SVC", "sklearn.NuSVC")
        if is_libsvm and by_probability and hasattr(learner, "predict_proba"):
            raise Unrecognised(
                "libsvm's probabilities are not a monotone function of its margin; use "
                "CalibratedClassifierCV with ensemble=False"
            )
        return steps, learner
    more, learner = unwrap(inner, by_probability=by_probability)
    return steps + more, learner


def chain(model: Any) -> list[Any]:
    """The parts of a model or of a step, with nothing left that only hands a call on."""
    if model is None or isinstance(model, str):  # "passthrough"
        return []
    name = class_name(model)
    if replaced := _METHODS & getattr(model, "__dict__", {}).keys():
        raise Unrecognised(f"the {type(model).__name__}'s {min(replaced)} was replaced")
    if name in ("sklearn.Pipeline", "imblearn.Pipeline"):
        used = (step for _, step in model.steps if not hasattr(step, "fit_resample"))
        return [part for step in used for part in chain(step)]
    return chain(getattr(model, _DELEGATES[name])) if name in _DELEGATES else [model]


def own_threshold(model: Any) -> float | None:
    """The threshold that was fixed or tuned for a model."""
    *_, last = chain(model)
    if class_name(last) == "blunt.Wrapped":
        return own_threshold(last.model)
    found: Any = getattr(last, "best_threshold_", getattr(last, "threshold", None))
    return float(found) if class_name(last) in _THRESHOLDS and found != "auto" else None
