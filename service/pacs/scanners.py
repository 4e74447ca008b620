"""A name for the scanner that made an image, without any of the header's own text."""

import re

from pydicom import Dataset

from candidscan.data.readers.dicom.naming import vendor
from candidscan.data.readers.dicom.values import decimal, text
from candidscan.service.storage.keyed_hashes import KeyedHashes
from candidscan.service.vocabulary import UNKNOWN

PRODUCTS = (
    *("Aera", "Altea", "Amira", "Avanto", "Espree", "Essenza", "Lumina", "Prisma", "Skyra"),
    *("Sola", "Symphony", "Terra", "Trio", "Verio", "Vida", "Achieva", "Ingenia", "Intera"),
    *("Architect", "Artist", "Discovery", "Explorer", "Optima", "Pioneer", "Premier", "Voyager"),
    *("Signa", "Galan", "Orian", "Titan", "Vantage", "Echelon", "uMR"),
)
DEVICE_KEYWORDS = ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber", "StationName")
GAUSS_PER_TESLA, STRONGEST_TESLA = 10_000, 20


def scanner_name(dataset: Dataset, hashes: KeyedHashes) -> str:
    """Such as "Siemens Skyra 3 T (a3f1)". The code tells two of a kind apart."""
    if not any(device := [text(dataset, keyword) for keyword in DEVICE_KEYWORDS]):
        return UNKNOWN
    model = text(dataset, "ManufacturerModelName")
    product = next((name for name in PRODUCTS if re.search(name, model, re.I)), None)
    strength = decimal(dataset, "MagneticFieldStrength") or 0
    tesla = strength / GAUSS_PER_TESLA if strength > STRONGEST_TESLA else strength  # older GE
    field = f"{tesla:.2g} T" if 0.01 <= tesla <= STRONGEST_TESLA else None
    code = f"({hashes.of('scanner', *device)[:4]})"
    return " ".join(filter(None, (vendor(dataset) or UNKNOWN, product, field, code)))
