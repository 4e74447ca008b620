"""The tables of outside products. As in `tables`, a change needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Column
from sqlmodel import Field, SQLModel

from candidscan.service.storage.tables import new_id, now


class Product(SQLModel, table=True):
    """Someone else's software, whose answers are stored beside those of the site's own models."""

    name: str = Field(primary_key=True)
    manufacturer: str
    device_model: str = ""
    """DICOM's Manufacturer's Model Name. If it is empty, any of the manufacturer's fits."""
    lesion_names: list[str] = Field(default_factory=list, sa_type=JSON)
    """Its own names for segments that are lesions, where no usual word says so."""
    registered_at: datetime = Field(default_factory=now)
    removed_at: datetime | None = None


class ProductVersion(SQLModel, table=True):
    __tablename__ = "product_version"

    model: str = Field(primary_key=True)
    """As its results name it: the product's name, and then any software version."""
    product: str = Field(foreign_key="product.name")
    first_seen_at: datetime = Field(default_factory=now)


class ProductObject(SQLModel, table=True):
    """A SEG, SR or RTSTRUCT that a product sent. It holds none of the object's own text."""

    __tablename__ = "product_object"

    id: str = Field(default_factory=new_id, primary_key=True)
    product: str = Field(foreign_key="product.name")
    study_hash: str | None = Field(default=None, index=True)
    study_id: str | None = Field(default=None, index=True)
    """The received study, once that is known."""
    series_hash: str = ""
    instance_hash: str = ""
    """Of the object's own UIDs, like `series_hash`."""
    sender_id: str | None = None
    """The account that sent it, if that may speak only for the studies that it sent itself."""
    arrived_at: datetime = Field(default_factory=now)
    waits_until: datetime | None = Field(default=None, index=True)
    """Set while its file is in the spool, because it is unread or its images have not all come."""
    problem: str = ""
    """Why it gave no answer, in our own words."""
    statement: dict[str, Any] | None = Field(
        default=None, sa_column=Column(JSON(none_as_null=True))
    )
    """What it says, once it has been read."""
    scan_id: str | None = None
    """The scan whose folder holds its outline."""
