"""What `blunt train` and `blunt compare` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from blunt.cli.adversaries import AdversaryOptions
from blunt.cli.options import OptionGroup

if TYPE_CHECKING:
    from blunt.io.table import Table

CUT_SHORT = "Time ran out, so the model may be weaker than it could be; raise --time-limit."


@dataclass(frozen=True)
class LearnerOptions(OptionGroup):
    learner: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Fit logistic, forest, boosting, lightgbm or mlp. "
            "`blunt train` also takes certified.",
        ),
    ] = "logistic"
    keep_clean: Annotated[bool, Option("--keep-clean", help="Train on the clean rows as well.")] = (
        False
    )
    scoring: Annotated[
        str, Option(metavar="NAME", help="Judge the folds by this scikit-learn score.")
    ] = "neg_log_loss"
    cv: Annotated[int, Option(help="Cross-validate with this many folds.")] = 5
    n_jobs: Annotated[int | None, Option(help="Work on this many folds at once.")] = None

    def build(self, adversary_flags: AdversaryOptions, X: Any) -> tuple[Any, dict[str, Any]]:
        """The unfitted learner, and the keyword arguments for comparing or training it."""
        from sklearn.metrics import get_scorer_names

        from blunt.training.learners import for_table, named_learner

        if self.scoring not in get_scorer_names():
            raise ValueError(
                f"--scoring {self.scoring!r} is unknown; use one of scikit-learn's names, such as "
                "neg_log_loss, accuracy or balanced_accuracy"
            )
        options = {name: value for name, value in vars(self).items() if name != "learner"}
        options |= {
            "adversary": adversary_flags.build(),
            "random_state": adversary_flags.random_state,
        }
        return for_table(named_learner(self.learner, adversary_flags.random_state), X), options


def learner_input(table: "Table") -> tuple[Any, Any]:
    """The X and y to fit a learner on.

    The rows of an array are flattened. The labels are integers if the file spells them all that
    way.
    """
    from blunt.io.labels import typed_labels

    y = typed_labels(table.y)
    X = table.X.reshape(len(y), -1) if table.is_array else table.X
    return X, y
