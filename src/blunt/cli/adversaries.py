"""The flags that choose an adversary."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import blunt
from blunt._messages import flag_for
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
# The default strength of mixup as boosting's weak adversary. docs/command-line.md states it.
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
        """The adversary that the flags describe. Monge takes `tol`, and Worst the other two."""
        is_boosted = self.adversary == "boosted"
        base_name = (self.weak or "mixup") if is_boosted else self.adversary
        self._check_flags(base_name)
        kernel_options: dict[str, Any] = {"gamma": self.gamma} | self.given("kernel")
        base: Adversary
        if base_name == "monge":
            base = blunt.Monge(split=self.split, tol=tol)
        elif base_name == "mixup":
            mixup_options = self.given("towards", "strength", "random_state")
            if is_boosted:
                mixup_options.setdefault("strength", _WEAK_STRENGTH)
            base = blunt.Mixup(**mixup_options)
        elif base_name == "mmd":
            base = blunt.MMD(**kernel_options)
        else:
            base = blunt.Worst(loss=loss, lipschitz=lipschitz)
        if not is_boosted:
            return base
        if self.delta is None:
            raise ValueError("--adversary boosted needs --delta, the distance to get down to")
        return blunt.Boosted(base, delta=self.delta, step_radius=self.step_radius, **kernel_options)

    def _check_flags(self, base_name: str) -> None:
        """Refuse an unknown adversary, and any flag of an adversary that is not in use."""
        if base_name not in _FLAGS or self.weak == "boosted":
            raise ValueError(f"an adversary must be one of {list(_FLAGS)}; got {base_name!r}")
        given = self.given()
        for name, flags in _FLAGS.items():
            if name in (self.adversary, base_name):
                continue
            for flag in flags:
                if flag in given:
                    raise ValueError(f"{flag_for(flag)} needs --adversary {name}")
