"""A site's own bundles: numbered folders in the data folder, each with what was decided about it.

The decisions are files, so that a command can follow them without the database.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from candidscan.models.bundle import CARD_FILE, SHIPPED, TUMOUR, WEIGHTS_FILE, Bundle, BundleError
from candidscan.models.lineup import Claim, Lineup, SiteModel, Standing

STATE_FILE, SHIPPED_STATE_FILE = "state.json", "shipped.json"
MODELS_FOLDER, FINE_TUNED = "models", "promoted"
NUMBERED = "[0-9][0-9][0-9][0-9]-*"
DAMAGED = "its files are missing or damaged"


@dataclass(frozen=True)
class Registry:
    """Whoever changes it must keep other writers out. Readers need no lock."""

    folder: Path
    bundles: Path = SHIPPED

    def entries(self) -> tuple[Path, ...]:
        """Return the bundles' folders: the fine-tuned and then the added, each from the oldest."""
        shelves = (self.folder / FINE_TUNED, self.folder)
        return tuple(entry for shelf in shelves for entry in sorted(shelf.glob(NUMBERED)))

    def lineup(self) -> Lineup:
        shipped = SiteModel(self.bundles / TUMOUR, TUMOUR, None, Standing(), is_shipped=True)
        own = (SiteModel(each, _name_of(each), None, Standing()) for each in self.entries())
        return Lineup(map(self._read, (shipped, *own)))

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """A folder to fill. It appears in one step if the block ends well, and else not at all.

        The model runs in shadow, and serves only the sequences that no model covers.
        """
        shelf = self.folder / FINE_TUNED if name == TUMOUR else self.folder
        shelf.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=shelf) as scratch:
            staged = Path(scratch) / name
            staged.mkdir()
            yield staged
            new, lineup = SiteModel(staged, name, Bundle.open(staged), Standing()), self.lineup()
            twin = lineup.find(new.short_name)
            twin = None if twin is None or twin.is_shipped else twin
            _write(staged / STATE_FILE, _first_standing(new, lineup, twin))
            number = 1 + max((int(entry.name[:4]) for entry in shelf.glob(NUMBERED)), default=0)
            staged.rename(shelf / f"{number:04}-{name}")
        if twin:
            self.remove(twin)

    def add(self, bundle: Bundle) -> SiteModel:
        """Copy a finished bundle in, as `adding` says."""
        with self.adding(bundle.card.name) as staged:
            shutil.copytree(bundle.folder, staged, dirs_exist_ok=True)
        return self.lineup().named(bundle.card.short_name, prefer=lambda _: True)

    def promote(self, model: SiteModel, *, ahead_of_added: bool = True) -> None:
        """Let a model serve its sequences, and retire the others on those.

        Without `ahead_of_added`, a fine-tuned model takes only the tumour model's place.
        """
        before = self.lineup()
        turn = 1 + max(0, *(each.last_turn for each in before.models))
        claim = Claim(turn=turn, sequences=model.sequences if ahead_of_added else ())
        self.change(model, claims=(*model.standing.claims, claim))
        for old, new in zip(before.models, self.lineup().models, strict=True):
            lost = set(old.serves).difference(new.serves)
            if lost.intersection(old.standing.shadow):
                self.change(old, shadow=tuple(s for s in old.standing.shadow if s not in lost))

    def change(self, model: SiteModel, **fields: object) -> None:
        """Store new values for fields of a model's `Standing`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        _write(self._state_file(model), model.standing.model_copy(update=fields))

    def remove(self, model: SiteModel) -> None:
        with tempfile.TemporaryDirectory(prefix=".removing-", dir=self.folder) as scratch:
            shutil.move(model.folder, scratch)

    def _state_file(self, model: SiteModel) -> Path:
        return self.folder / SHIPPED_STATE_FILE if model.is_shipped else model.folder / STATE_FILE

    def _read(self, model: SiteModel) -> SiteModel:
        model = replace(model, bundle=_open(model.folder))
        try:
            standing = Standing.model_validate_json(self._state_file(model).read_bytes())
        except FileNotFoundError:
            standing = _standing_before_shadow(model)
        except (OSError, ValidationError):
            standing = Standing(problem=f"its {self._state_file(model).name} cannot be read")
        if model.bundle is None:
            standing = standing.model_copy(update={"problem": DAMAGED})
        return replace(model, standing=standing)


def _name_of(entry: Path) -> str:
    return entry.name.partition("-")[2]


def _standing_before_shadow(model: SiteModel) -> Standing:
    """Earlier releases stored no decisions: the newest model served, and an added one first."""
    if model.is_shipped:
        return Standing()
    sequences = () if model.is_tumour_model else model.sequences
    return Standing(claims=(Claim(turn=0, sequences=sequences),))


def _first_standing(new: SiteModel, lineup: Lineup, twin: SiteModel | None) -> Standing:
    """`twin` has the same name and weights. Results could not tell the two apart, so it goes."""
    assert new.card
    if twin and twin.card and twin.serves:
        if twin.card.key == new.card.key:
            return twin.standing
        raise BundleError(
            f"{new.short_name} serves with the same weights and another description; "
            "give this one another name"
        )
    free = tuple(each for each in new.sequences if each not in lineup.serving)
    if new.reads_together and free != new.sequences:
        free = ()
    claims = (Claim(turn=0, sequences=free),) if free else ()
    return Standing(claims=claims, shadow=new.sequences)


def _open(folder: Path) -> Bundle | None:
    """Open a bundle. Its weights are hashed again only when one of its files has changed."""
    try:
        changed_at = [(folder / name).stat().st_ctime_ns for name in (CARD_FILE, WEIGHTS_FILE)]
    except OSError:
        return None
    return _open_as_of(folder, *changed_at)


@lru_cache(maxsize=256)
def _open_as_of(folder: Path, *_changed_at: int) -> Bundle | None:
    try:
        return Bundle.open(folder)
    except BundleError:
        return None


def _write(path: Path, standing: Standing) -> None:
    partial = path.with_name(f".{path.name}")
    partial.write_text(standing.model_dump_json(indent=2) + "\n", encoding="utf-8")
    partial.replace(path)
