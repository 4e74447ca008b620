"""Manifests and their pictures, made up for tests."""

import csv

import numpy as np
from PIL import Image
from scipy import ndimage

from tests.builders import zip_bytes


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path, key=None):
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    return {row[key]: row for row in rows} if key else rows


def save(path, pixels):
    """Returns the file's name, as a manifest beside it would give it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels * 255 if pixels.dtype == bool else pixels).astype(np.uint8)).save(path)
    return path.name


def square(top, left, side, shape=(32, 40)):
    mask = np.zeros(shape, bool)
    mask[top : top + side, left : left + side] = True
    return mask


def blobs(seed, shape):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return field > np.quantile(field, 0.8)


def texture(seed, shape=(160, 160)):
    """Detail at several scales, as tissue has."""
    rng = np.random.default_rng(seed)
    field = sum(
        size * ndimage.gaussian_filter(rng.normal(size=shape), size) for size in (1.5, 3, 6)
    )
    return (140 + 35 * field / field.std()).clip(40, 255).astype(np.uint8)


def workbook_bytes(rows):
    """The smallest .xlsx file that holds these rows of text."""
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    cell = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
    data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    link = (
        f'<Relationships><Relationship Id="a" Type="{office}/{{}}" Target="{{}}"/></Relationships>'
    )
    sheets = '<sheets><sheet name="a" sheetId="1" r:id="a"/></sheets>'
    return zip_bytes(
        {
            "_rels/.rels": link.format("officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f'<workbook xmlns:r="{office}">{sheets}</workbook>',
            "xl/_rels/workbook.xml.rels": link.format("worksheet", "worksheets/a.xml"),
            "xl/worksheets/a.xml": f"<worksheet><sheetData>{data}</sheetData></worksheet>",
        }
    )
