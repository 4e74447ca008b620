"""Which of a site's models serves each sequence, and which run in shadow."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel

from candidscan.data.vocabulary import Sequence
from candidscan.models.bundle import TUMOUR, Bundle, BundleError
from candidscan.models.card import ModelCard

TUMOUR_SEQUENCES = (Sequence.T1C, Sequence.T1, Sequence.T2, Sequence.FLAIR)
SHORTEST_HASH = 8


class State(StrEnum):
    SERVING = "serving"
    SHADOW = "shadow"
    RETIRED = "retired"


class Claim(BaseModel, frozen=True):
    """A model's right to serve. Of the claims to one sequence, the latest holds."""

    turn: int
    """The site's promotions count from 1. It is 0 where a model served as soon as it was added."""
    sequences: tuple[Sequence, ...]


class Standing(BaseModel, frozen=True):
    """What has been decided about one model."""

    claims: tuple[Claim, ...] = ()
    shadow: tuple[Sequence, ...] = ()
    """The sequences on which it runs in shadow while it does not serve them."""
    problem: str = ""
    """Why it was set aside. While there is one, it answers nothing."""


@dataclass(frozen=True)
class SiteModel:
    folder: Path
    name: str
    bundle: Bundle | None
    """None if its files are damaged."""
    standing: Standing
    is_shipped: bool = False
    serves: tuple[Sequence, ...] = ()
    is_last_resort: bool = False
    """Whether it is the tumour model that answers the scans which do not fit an added one."""

    @property
    def card(self) -> ModelCard | None:
        return self.bundle.card if self.bundle else None

    @property
    def short_name(self) -> str:
        """As its stored results name it. A damaged model has only the name of its folder."""
        return self.bundle.card.short_name if self.bundle else self.folder.name

    @property
    def is_tumour_model(self) -> bool:
        """Whether it is the shipped model, or one that was fine-tuned to take its place."""
        return self.name == TUMOUR

    @property
    def sequences(self) -> tuple[Sequence, ...]:
        if self.is_tumour_model:
            return TUMOUR_SEQUENCES
        return self.card.description.sequences if self.card and self.card.description else ()

    @property
    def reads_together(self) -> bool:
        """Whether it needs all its sequences at once. It then serves all of them, or none."""
        return bool(self.card and self.card.description and self.card.description.together)

    @property
    def problem(self) -> str:
        """Why it is set aside. The shipped model is the last resort, and serves despite one."""
        return "" if self.serves else self.standing.problem

    @property
    def shadows(self) -> tuple[Sequence, ...]:
        own = () if self.problem else self.standing.shadow
        return tuple(each for each in own if each not in self.serves)

    @property
    def state(self) -> State:
        return State.SERVING if self.serves else State.SHADOW if self.shadows else State.RETIRED

    def state_on(self, sequence: Sequence | None) -> State:
        if sequence in self.serves:
            return State.SERVING
        return State.SHADOW if sequence in self.shadows else State.RETIRED

    @property
    def can_roll_back(self) -> bool:
        return bool(self.standing.claims)

    @property
    def last_turn(self) -> int:
        return max((claim.turn for claim in self.standing.claims), default=-1)

    @property
    def summary(self) -> str:
        if self.problem:
            return f"{self.short_name} is set aside: {self.problem}."
        roles = {"now serves": self.serves, "runs in shadow on": self.shadows}
        words = [f"{role} {', '.join(own)}" for role, own in roles.items() if own]
        if self.is_last_resort and not self.serves:
            words.append("answers only the scans that do not fit the serving model")
        return f"{self.short_name} {', and '.join(words) or 'is retired'}."


class Lineup:
    """A site's models at one moment: the shipped one, and then the others from the oldest."""

    def __init__(self, models: Iterable[SiteModel]) -> None:
        shipped, *_ = every = list(models)
        usable = [each for each in every if not each.problem]
        promoted = [each for each in usable if each.is_tumour_model and each.standing.claims]
        tumour = max(reversed(promoted), key=lambda each: each.last_turn, default=shipped)
        serving: dict[Sequence, SiteModel] = {}
        claims = [(claim, model) for model in usable[::-1] for claim in model.standing.claims]
        for claim, model in sorted(claims, key=lambda pair: -pair[0].turn):
            if not (model.reads_together and serving.keys() & set(claim.sequences)):
                holder = tumour if model.is_tumour_model else model
                serving = dict.fromkeys(claim.sequences, holder) | serving
        serving = dict.fromkeys(TUMOUR_SEQUENCES, tumour) | serving
        self.models = tuple(
            replace(
                model,
                serves=tuple(s for s in model.sequences if serving.get(s) is model),
                is_last_resort=model is tumour,
            )
            for model in every
        )
        self.serving = {sequence: each for each in self.models for sequence in each.serves}
        self.tumour = self.at(tumour.folder)
        """The tumour model in force. It answers wherever no added model does."""

    def at(self, folder: Path) -> SiteModel:
        return next(each for each in self.models if each.folder == folder)

    def find(self, short_name: str) -> SiteModel | None:
        return next((each for each in self.models[::-1] if each.short_name == short_name), None)

    def named(self, typed: str, prefer: Callable[[SiteModel], bool] | None = None) -> SiteModel:
        """Return the model with this name, short name or start of a hash, or raise BundleError.

        Of several with one name it is the newest, and if there is one, the newest to `prefer`.
        """
        wanted = " ".join(typed.lower().split())
        found = [each for each in self.models[::-1] if _is_called(each, wanted)]
        if not found:
            known = ", ".join(dict.fromkeys(each.name for each in self.models))
            raise BundleError(f"No model is called {typed}. This site has: {known}.")
        return max(found, key=prefer or _is_current)


def _is_called(model: SiteModel, wanted: str) -> bool:
    own_hash = model.card.weights_sha256 if model.card else ""
    has_hash = len(wanted) >= SHORTEST_HASH and own_hash.startswith(wanted)
    return wanted in (model.name, model.short_name) or has_hash


def _is_current(model: SiteModel) -> bool:
    """All fine-tuned models share one name, which must not stand for one that was given up."""
    return not (model.is_tumour_model and model.state is State.RETIRED)
