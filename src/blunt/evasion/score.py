"""A fitted model's score when every row is attacked within the budget."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from blunt.budgets.budget import Budget
from blunt.evasion.evaluation import evaluated
from blunt.evasion.options import Options
from blunt.evasion.outputs import Output
from blunt.evasion.result import RobustScore


def robust_score(
    model: Any,
    X: Any,
    y: Any = None,
    budget: Budget | None = None,
    *,
    scoring: Any = "accuracy",
    sample_weight: ArrayLike | None = None,
    threshold: float | None = None,
    max_fpr: float | None = None,
    pos_label: Any = None,
    output: Output | None = None,
    method: Literal["auto", "search"] = "auto",
    queries: int = 4000,
    ceiling: bool = True,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    random_state: int | None = 0,
) -> RobustScore:
    """Attack a fitted model on each row, with the strongest method that suits it, and score it.

    Neither the model nor the rows are changed.

    Args:
        model: A fitted scikit-learn-style classifier; a LightGBM or XGBoost booster or an ONNX
            session, whose columns are matched by name; a torch module; or a function from rows to
            scores. A model that does not name its classes has the classes 0, 1, and so on.
        X: The rows, as the model takes them, or a torch `DataLoader` of rows and labels.
        y: The rows' labels, unless a loader has them. They may all be of one class.
        budget: How far a row may move. A scale of "range" or "std" is taken from these rows.
        scoring: The name of a scikit-learn score, such as "recall", or a scorer.
        sample_weight: Each row's weight in the score.
        threshold: Predict the positive class from this probability up, or for a model without
            probabilities from this margin up. By default the model's own `predict` decides.
        max_fpr: Use the lowest threshold that flags at most this share of the clean negatives.
        pos_label: The label of the positive class, if that is not 1. For a booster, this is the
            label that its class 1 stands for.
        output: What a module or a function returns: "logits", "probabilities",
            "log-probabilities", or "scores" that a threshold cuts. By default it is judged from
            the values, and the result says how.
        method: "auto" chooses the strongest attack. "search" uses only the model's predictions,
            even if the model has an exact attack.
        queries: About how many predictions a search may spend on a row. The limit on an exact
            attack's work grows in proportion.
        ceiling: Whether to work out the ceiling, which is the highest score that any model could
            have under attack.
        time_limit: Seconds after which to stop. If rows are still open then, `certified` and
            `score` lie further apart, and the result's `finished` is False.
        n_jobs: How many threads to use. By default, one for each core.
        client: A `dask.distributed.Client`, whose workers share the rows. The result is the same.
        random_state: Seeds the search and the random starts.

    Returns:
        A `RobustScore`, with the score under attack, what is proved of it, the attacking rows and
        each row's status. `evasion_cost` gives the score at every smaller radius too.

    Example:
        >>> import blunt
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = [[0], [1], [4], [9]]
        >>> y = [0, 0, 1, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> result = blunt.robust_score(model, X, y, blunt.Budget(2))
        >>> result.score, result.exact
        (0.5, True)
        >>> result.status.tolist()
        ['safe', 'fooled', 'fooled', 'safe']
    """
    options = Options(
        scoring=scoring,
        sample_weight=sample_weight,
        threshold=threshold,
        max_fpr=max_fpr,
        pos_label=pos_label,
        output=output,
        method=method,
        queries=queries,
        ceiling=ceiling,
        time_limit=time_limit,
        n_jobs=n_jobs,
        client=client,
        random_state=random_state,
    )
    with evaluated(model, X, y, budget, options, sparsely=True) as found:
        return found.result
