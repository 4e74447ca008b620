"""Which outside products a site watches, and which versions of them it has seen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, func, select, update

from candidscan.inference.product import NAME
from candidscan.models.description import RESERVED_NAMES
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.products.coverage import Coverage, coverage_of, is_by, problems_of_case
from candidscan.service.storage.audit_log import note
from candidscan.service.storage.database import Database
from candidscan.service.storage.keyed_hashes import plain
from candidscan.service.storage.product_tables import Product, ProductObject, ProductVersion
from candidscan.service.storage.tables import StoredResult, now
from candidscan.service.vocabulary import Role

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}")
LONGEST_TEXT = 64
"""Of DICOM's long string (PS3.5 6.2), which a manufacturer and a segment's label are."""
IS_WATCHED = col(Product.removed_at).is_(None)
BAD_NAME = "A product's name has up to 40 letters, digits, dots, hyphens and underscores: no space."
NOT_REGISTERED = "No product of that name is registered. `candidscan models register` adds one."
REMOVED = "The product was removed before its object was read."


@dataclass(frozen=True)
class SeenVersion:
    model: str
    """As in `StoredResult.model`."""
    first_seen_at: datetime
    studies: int
    """The stored cases that it answered."""


@dataclass(frozen=True)
class ListedProduct:
    product: Product
    versions: list[SeenVersion]
    """The oldest first."""
    coverage: Coverage


class Products:
    """Each method that takes an `admin` raises PermissionError for anyone else."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def register(
        self,
        admin: User,
        name: str,
        manufacturer: str,
        device_model: str = "",
        lesion_names: Sequence[str] = (),
    ) -> Product:
        """Take the product's objects from now on. Registering it again sets its `lesion_names`.

        Raises SiteError for a name or a manufacturer that is unfit or taken.
        """
        admin.require(Role.ADMIN)
        new = Product(
            name=name.strip(),
            manufacturer=manufacturer.strip(),
            device_model=device_model.strip(),
            lesion_names=[each.strip() for each in lesion_names if each.strip()],
        )
        _check_texts(new)
        with self._database.writing() as session:
            known = _named(session, new.name)
            _check_unique(session, new, known)
            if known:
                new.name = known.name
                new.registered_at = now() if known.removed_at else known.registered_at
            note(session, admin, "registered a product", new.name)
            return session.merge(new)

    def remove(self, admin: User, name: str) -> None:
        """Take no more of its objects. Its answers stay. Raises SiteError for an unknown name."""
        admin.require(Role.ADMIN)
        with self._database.writing() as session:
            product = watched(session, name)
            product.removed_at = now()
            waiting = update(ProductObject).where(
                col(ProductObject.product) == product.name,
                col(ProductObject.waits_until).is_not(None),
            )
            session.exec(waiting.values(waits_until=None, problem=REMOVED))
            note(session, admin, "removed a product", product.name)

    def names(self) -> list[str]:
        """Return the name of every product, removed or not. No model may take one of them."""
        with self._database.session() as session:
            return list(session.exec(select(Product.name).order_by(col(Product.name))))

    def listed(self, admin: User) -> list[ListedProduct]:
        """Return every product, removed or not, with its versions and its unanswered studies."""
        admin.require(Role.ADMIN)
        with self._database.session() as session:
            products = session.exec(select(Product).order_by(col(Product.name))).all()
            return [
                ListedProduct(each, _versions(session, each), coverage_of(session, each))
                for each in products
            ]

    def problems_of_case(self, admin: User, case_id: str) -> dict[str, str]:
        """Return why a received case has no answer, for each product that gave it none."""
        admin.require(Role.ADMIN)
        with self._database.session() as session:
            return problems_of_case(session, case_id)


def watched(session: Session, name: str) -> Product:
    """Return the registered product of that name, in any letter case, or raise SiteError."""
    product = _named(session, name.strip())
    if product is None or product.removed_at:
        raise SiteError(NOT_REGISTERED)
    return product


def maker_of(session: Session, manufacturer: str, device_model: str) -> Product | None:
    """Return the product that wrote an object. One that is registered by its model comes first."""
    manufacturer, device_model = plain(manufacturer), plain(device_model)
    products = {_device(each): each for each in session.exec(select(Product).where(IS_WATCHED))}
    return products.get((manufacturer, device_model)) or products.get((manufacturer, ""))


def model_name(product: str, version: str) -> str:
    """Return the name under which a version's answers are stored and counted."""
    return f"{product} {version}".strip()


def note_version(session: Session, product: str, version: str) -> None:
    """Record and log a version if it is new. The transaction must lock the product or the site."""
    model = model_name(product, version)
    if session.get(ProductVersion, model) is None:
        session.add(ProductVersion(model=model, product=product))
        note(session, OPERATOR, "noticed a new version of a product", model)


def _named(session: Session, name: str) -> Product | None:
    return session.exec(select(Product).where(func.lower(Product.name) == name.lower())).first()


def _device(product: Product) -> tuple[str, str]:
    return plain(product.manufacturer), plain(product.device_model)


def _check_texts(product: Product) -> None:
    if not NAME_PATTERN.fullmatch(product.name):
        raise SiteError(BAD_NAME)
    if not plain(product.manufacturer):
        raise SiteError("Give the manufacturer, as the product writes it in the tag (0008,0070).")
    if plain(product.manufacturer) == plain(NAME):
        raise SiteError(f"{NAME}'s own results are never taken as a product's.")
    texts = (product.manufacturer, product.device_model, *product.lesion_names)
    if any(len(each) > LONGEST_TEXT or not each.isprintable() for each in texts):
        raise SiteError(f"DICOM gives such a text at most {LONGEST_TEXT} printable characters.")


def _check_unique(session: Session, new: Product, known: Product | None) -> None:
    by_a_model = select(StoredResult.id).where(is_by(new.name.lower()))
    if not known and (new.name.lower() in RESERVED_NAMES or session.exec(by_a_model).first()):
        raise SiteError(f"The name {new.name} belongs to one of the site's own models.")
    if known and not known.removed_at and _device(known) != _device(new):
        raise SiteError(
            f"{known.name} is registered with another manufacturer or product. Choose another "
            "name, or remove it first."
        )
    for other in session.exec(select(Product).where(IS_WATCHED)):
        if other is not known and _device(other) == _device(new):
            raise SiteError(f"That manufacturer and product are registered as {other.name}.")


def _versions(session: Session, product: Product) -> list[SeenVersion]:
    cases = func.count(col(StoredResult.case_id).distinct())
    answered = select(StoredResult.model, cases).where(is_by(product.name))
    counts = dict(session.exec(answered.group_by(col(StoredResult.model))).all())
    seen = select(ProductVersion).where(ProductVersion.product == product.name)
    return [
        SeenVersion(each.model, each.first_seen_at, counts.get(each.model, 0))
        for each in session.exec(seen.order_by(col(ProductVersion.first_seen_at)))
    ]
