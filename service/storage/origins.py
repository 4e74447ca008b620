"""Whose images a scan holds, in the form in which that is written to an encrypted file."""

from typing import Self

from pydantic import BaseModel
from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR

from candidscan.data.readers.dicom.origin import Origin, SourceImage, StudyKey
from candidscan.data.readers.dicom.values import text


class StoredOrigin(BaseModel):
    study: StudyKey
    tags: dict[str, str]
    images: tuple[SourceImage, ...]
    positions_lps_mm: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, origin: Origin) -> Self:
        tags = {each.keyword: text(origin.tags, each.keyword) for each in origin.tags}
        return cls(**vars(origin) | {"tags": tags})

    def restored(self) -> Origin:
        tags = Dataset()
        for keyword, value in self.tags.items():
            tags.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))
        return Origin(self.study, tags, self.images, self.positions_lps_mm)
