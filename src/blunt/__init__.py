"""How far can an adversary blur the classes in your data, and what can no model survive?

Only the names in `__all__` are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from blunt._public import answer_for_former_homes

__version__ = "0.1.0"

# Each name is imported on first use, so that `blunt --help` does not wait for Numba.
_HOMES = {
    "adversaries.attack": ["Attack", "attack"],
    "adversaries.base": ["Boosting"],
    "adversaries.boosted": ["Boosted"],
    "adversaries.distance": ["wasserstein"],
    "adversaries.mixup": ["Mixup"],
    "adversaries.mmd": ["MMD"],
    "adversaries.monge": ["Monge"],
    "adversaries.worst": ["Worst"],
    "certificates.bound": ["Bound", "best_bound", "bound"],
    "certificates.curve": ["FloorCurve", "floor_curve"],
    "certificates.floor": ["Floor", "floor"],
    "certificates.models": ["Lipschitz", "RKHSBall"],
    "certificates.verify": ["Claim", "verify"],
    "errors": ["ConvergenceError", "ProofError"],
    "budgets.budget": ["Budget"],
    "training.compare": ["Comparison", "compare"],
    "training.estimators": ["AdversarialSampler", "RobustClassifier", "TwoStageClassifier"],
    "evasion.cost": ["evasion_cost"],
    "evasion.cost_result": ["EvasionCost"],
    "evasion.gains": ["column_gains"],
    "evasion.result": ["RobustScore"],
    "evasion.score": ["robust_score"],
    "io.models": ["load_model"],
    "training.boosting.classifier": ["CertifiedBoostingClassifier"],
    "training.batches": ["robust_batches"],
    "losses": ["Link", "ProperLoss", "proper_loss"],
    "reporting.report": ["Report", "report"],
}

__all__ = [
    "MMD",
    "AdversarialSampler",
    "Attack",
    "Boosted",
    "Boosting",
    "Bound",
    "Budget",
    "CertifiedBoostingClassifier",
    "Claim",
    "Comparison",
    "ConvergenceError",
    "EvasionCost",
    "Floor",
    "FloorCurve",
    "Link",
    "Lipschitz",
    "Mixup",
    "Monge",
    "ProofError",
    "ProperLoss",
    "RKHSBall",
    "Report",
    "RobustClassifier",
    "RobustScore",
    "TwoStageClassifier",
    "Worst",
    "attack",
    "best_bound",
    "bound",
    "column_gains",
    "compare",
    "evasion_cost",
    "floor",
    "floor_curve",
    "load_model",
    "proper_loss",
    "report",
    "robust_batches",
    "robust_score",
    "verify",
    "wasserstein",
]

if TYPE_CHECKING:
    from blunt.adversaries.attack import Attack, attack
    from blunt.adversaries.base import Boosting
    from blunt.adversaries.boosted import Boosted
    from blunt.adversaries.distance import wasserstein
    from blunt.adversaries.mixup import Mixup
    from blunt.adversaries.mmd import MMD
    from blunt.adversaries.monge import Monge
    from blunt.adversaries.worst import Worst
    from blunt.budgets.budget import Budget
    from blunt.certificates.bound import Bound, best_bound, bound
    from blunt.certificates.curve import FloorCurve, floor_curve
    from blunt.certificates.floor import Floor, floor
    from blunt.certificates.models import Lipschitz, RKHSBall
    from blunt.certificates.verify import Claim, verify
    from blunt.errors import ConvergenceError, ProofError
    from blunt.evasion.cost import evasion_cost
    from blunt.evasion.cost_result import EvasionCost
    from blunt.evasion.gains import column_gains
    from blunt.evasion.result import RobustScore
    from blunt.evasion.score import robust_score
    from blunt.io.models import load_model
    from blunt.losses import Link, ProperLoss, proper_loss
    from blunt.reporting.report import Report, report
    from blunt.training.batches import robust_batches
    from blunt.training.boosting.classifier import CertifiedBoostingClassifier
    from blunt.training.compare import Comparison, compare
    from blunt.training.estimators import AdversarialSampler, RobustClassifier, TwoStageClassifier
else:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"blunt.{home}"), name)
        raise AttributeError(f"module 'blunt' has no attribute {name!r}")

    answer_for_former_homes(__getattr__)


def __dir__() -> list[str]:
    return list(__all__)
