"""The flags that choose an adversary."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import blunt
from blunt.cli.options import OptionGroup

if TYPE_CHECKING:
    from blunt.adversaries.base import Adversary

# The flags that belong to each adversary.
_FLAGS = {
    "monge": ("split",),
    "mixup": ("towards", "strength"),
    "mmd": (),
    "worst": (),
    "boosted": ("weak", "delta", "step_radius"),
}
# The default that docs/command-line.md states.
_WEAK_STRENGTH = 0.1


@dataclass(frozen=True)
class AdversaryOptions(OptionGroup):
    adversary: Annotated[
        str, Option(metavar="NAME", help="Move the rows with monge, mixup, mmd, worst or boosted.")
    ] = "monge"
    split: Annotated[
        bool, Option("--split", help="With monge, make a weighted copy of a row for each partner.")
    ] = False
    towards: Annotated[
        str | None,
        Option(
            metavar="TARGET", help="With mixup, move towards centroid, other, cluster or random."
        ),
    ] = None
    strength: Annotated[
        float | None, Option(help="With mixup, go at most this share of the way to the target.")
    ] = None
    weak: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With boosted, repeat this adversary. [default: mixup at strength 0.1]",
        ),
    ] = None
    delta: Annotated[
        float | None,
        Option(help="With boosted, stop once the classes are within this W1 distance."),
    ] = None
    step_radius: Annotated[
        float | None, Option(help="With boosted, limit each step to this radius.")
    ] = None
    kernel: Annotated[
        str | None,
        Option(metavar="linear|rbf|laplacian", help="With mmd or boosted, use this kernel."),
    ] = None
    gamma: Annotated[float | None, Option(help="Set the kernel's gamma. [default: 1/columns]")] = (
        None
    )
    random_state: Annotated[int, Option(min=0, help="Seed the random choices.")] = 0

    def build(
        self, *, tol: float = 1e-6, loss: str = "log", lipschitz: float | None = None
    ) -> "Adversary":
        used = [self.adversary] + ([self.weak or "mixup"] if self.adversary == "boosted" else [])
        if not set(used) <= set(_FLAGS) or self.weak == "boosted":
            raise ValueError(f"an adversary must be one of {list(_FLAGS)}; got {used[-1]!r}")
        for name, flags in _FLAGS.items():
            for flag in flags if name not in used else ():
                if flag in self.given():
                    raise ValueError(f"--{flag.replace('_', '-')} needs --adversary {name}")
        kernel: dict[str, Any] = {"gamma": self.gamma} | self.given("kernel")
        mixing = self.given("towards", "strength", "random_state")
        if self.adversary == "boosted":
            mixing.setdefault("strength", _WEAK_STRENGTH)
        makers = {
            "monge": lambda: blunt.Monge(split=self.split, tol=tol),
            "mixup": lambda: blunt.Mixup(**mixing),
            "mmd": lambda: blunt.MMD(**kernel),
            "worst": lambda: blunt.Worst(loss=loss, lipschitz=lipschitz),
        }
        adversary: Adversary = makers[used[-1]]()  # type: ignore[no-untyped-call]
        if self.adversary != "boosted":
            return adversary
        if self.delta is None:
            raise ValueError("--adversary boosted needs --delta, the distance to get down to")
        return blunt.Boosted(adversary, delta=self.delta, step_radius=self.step_radius, **kernel)
