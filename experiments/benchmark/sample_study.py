"""A made-up study of four sequences, from the head template with a ball for a tumour."""

import nibabel
import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from candidscan.data.readers.files import InputFile
from candidscan.inference.registration.volume import resampled
from candidscan.models import atlas

SIZE_PX, FIELD_MM, SPAN_MM = 256, 240.0, 140.0
BALL_MNI_MM, CORE_MM, WHOLE_MM = (-28, 22, 24), 13.0, 21.0
TEMPLATE_LEVELS = (0, 8, 16, 42, 57, 127)
"""Air, bone, fluid, grey matter, white matter and fat."""
# What those become, then the tumour's core and the oedema around it.
LEVELS = {
    "t1ce": ((0, 8, 16, 42, 57, 127), 105, 38),
    "flair": ((0, 6, 10, 66, 50, 80), 105, 115),
    "t2": ((0, 8, 110, 62, 42, 70), 100, 105),
    "t1": ((0, 8, 16, 42, 57, 127), 28, 38),
}


def study_upload(slices: int) -> list[InputFile]:
    """NIfTI files. The head turns and shifts between them, so that each has to be registered."""
    head, to_mni_mm = atlas.load("head")
    mni_mm = nibabel.affines.apply_affine(to_mni_mm, np.moveaxis(np.indices(head.shape), 0, -1))
    from_ball_mm = np.linalg.norm(mni_mm - BALL_MNI_MM, axis=-1)
    steps_mm = [FIELD_MM / SIZE_PX, FIELD_MM / SIZE_PX, SPAN_MM / slices]
    affine = from_matvec(np.diag(steps_mm), [-FIELD_MM / 2, -FIELD_MM / 2 - 18, -55])
    files = []
    for number, (name, (tissues, core, around)) in enumerate(LEVELS.items()):
        values = np.interp(head, TEMPLATE_LEVELS, tissues)
        values[from_ball_mm < WHOLE_MM], values[from_ball_mm < CORE_MM] = around, core
        turn = Rotation.from_euler("xz", [2 * number] * 2, degrees=True).as_matrix()
        to_template = np.linalg.inv(to_mni_mm) @ from_matvec(turn, [2 * number, 0, 0]) @ affine
        voxels = 8 * resampled(values, to_template, (SIZE_PX, SIZE_PX, slices))
        image = nibabel.Nifti1Image(voxels.astype(np.int16), affine)
        files.append(InputFile.from_bytes(f"study_{name}.nii", image.to_bytes()))
    return files
