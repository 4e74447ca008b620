"""`candidscan models register` and its kin: watching a product that someone else made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python
from typer import Argument, Option

from candidscan.commands.options import AsJson, failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.errors import SiteError
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell

if TYPE_CHECKING:
    from candidscan.service.products.register import ListedProduct, Products

Name = Annotated[str, Argument(help="Your own short name for the product, without spaces.")]

app = typer.Typer()


@app.command()
@failures_named()
def register(
    name: Name,
    manufacturer: Annotated[str, Option(help="The Manufacturer (0008,0070) in its objects.")],
    product: Annotated[
        str, Option(help="Their Manufacturer's Model Name (0008,1090). Without it, any fits.")
    ] = "",
    lesion: Annotated[
        list[str] | None,
        Option(help="Its name for a lesion's segment, if that is no usual word. Repeat it."),
    ] = None,
) -> None:
    """Store a product's DICOM SEG, SR and RTSTRUCT as its answers, which only admins see."""
    if name.strip().lower() in (each.name for each in Settings().registry.lineup().models):
        raise SiteError(f"The name {name} belongs to one of the site's own models.")
    stored = _products().register(OPERATOR, name, manufacturer, product, lesion or ())
    tell(f"Registered {stored.name}. Route its results to this site, as you do the images.")


@app.command()
@failures_named()
def unregister(name: Name) -> None:
    """Take no more of a product's objects. Its stored answers stay."""
    _products().remove(OPERATOR, name)
    tell(f"{name} is no longer watched.")


@app.command()
@failures_named()
def products(as_json: AsJson = False) -> None:
    """Show each product's versions, and how many received studies have no answer, and why."""
    listed = _products().listed(OPERATOR)
    for each in listed:
        if as_json:
            fields = each.product.model_dump() | vars(each.coverage) | {"versions": each.versions}
            print_json(to_jsonable_python(fields))
        else:
            print_lines(*_lines(each))
    if not listed:
        tell("No product is registered. `candidscan models register` adds one.")


def _products() -> "Products":
    from candidscan.service.products.register import Products

    return Products(Settings().open_database())


def _lines(listed: "ListedProduct") -> Iterator[str]:
    product, coverage = listed.product, listed.coverage
    device = ", ".join(filter(None, (product.manufacturer, product.device_model)))
    state = ", removed" if product.removed_at else ""
    counts = f"answered {coverage.answered:,} of {coverage.studies:,} received studies"
    yield f"{product.name} ({device}{state}): {counts}"
    for each in listed.versions:
        yield f"  {each.model}, first seen {each.first_seen_at:%Y-%m-%d}: {each.studies:,} answered"
    for cause, count in coverage.causes.most_common():
        yield f"  No answer for {count:,}: {cause}"
    for cause, count in coverage.unused_objects.most_common():
        yield f"  Objects not used, {count:,}: {cause}"
