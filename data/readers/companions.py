"""Pictures and volumes that come along with a DICOM export without being scans of their own."""

import re
from pathlib import PurePath

from candidscan.data.readers.files import InputFile
from candidscan.data.readers.picture import is_smaller_than
from candidscan.data.vocabulary import FileKind

ICON_PX = 128
# Where an export keeps its viewer's artwork and its web previews (IHE PDI).
VIEWER_FOLDER = re.compile(r"ihe_pdi|.*viewer.*|weasis.*|.+\.app|resources|icons?|skins?|html?")


def why_no_scan(file: InputFile, kind: FileKind, dicom_folders: set[PurePath]) -> str | None:
    """Return why a file that came along with DICOM is no scan, or None if it should be read."""
    if file.chosen:
        return None
    folder = PurePath(file.name).parent
    if kind is FileKind.NIFTI:
        converted = "NIfTI among DICOM files is taken for a conversion of them; send it alone"
        return converted if folder in dicom_folders else None
    around_dicom = {parent for each in dicom_folders for parent in (each, *each.parents)}
    own_folders = (each.name for each in (folder, *folder.parents) if each not in around_dicom)
    in_viewer = any(VIEWER_FOLDER.fullmatch(name.lower()) for name in own_folders)
    with file.open() as stream:
        if in_viewer or is_smaller_than(stream, ICON_PX):
            return "part of the export's viewer program or web pages"
    return None
