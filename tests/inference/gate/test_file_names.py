from dataclasses import replace
from types import SimpleNamespace

import pytest

from candidscan.data.readers.file_names import named_sequence, named_subjects
from candidscan.data.vocabulary import Sequence
from candidscan.inference.gate.sequence import choose_sequence
from tests.builders import noise, plain_scan


@pytest.mark.parametrize(
    ("name", "sequence"),
    {
        "BraTS20_001_flair.nii.gz": "FLAIR",
        "BraTS-GLI-00001-000-t2f.nii.gz": "FLAIR",
        "AX_T2_FLAIR.nii": "FLAIR",
        "sub-t2_ses-t1_FLAIR.nii.gz": "FLAIR",
        "BraTS20_001_t1ce.nii.gz": "T1c",
        "T1+C.nii": "T1c",
        "t1_post.nii": "T1c",
        "sub-01_ce-gadolinium_run-2_T1w.nii.gz": "T1c",
        "sub-01_T1w.nii.gz": "T1",
        "case-t1n.nii.gz": "T1",
        "sub-01_T2w.nii.gz": "T2",
        "sub-01_T2starw.nii.gz": "other",
        "sub-01_dwi.nii.gz": "DWI",
        "t1_flair.nii": None,
        "t1_post_op.nii": "T1",
        "T1 post fossa.nii": "T1",
        "t1_post-cranial_fossa.nii": "T1",
        "t1_post_chemo.nii": "T1",
        "flair/patient1.nii": None,
        "Flaire_St2.nii": None,
    }.items(),
)
def test_what_a_name_says(name, sequence):
    assert named_sequence(name) == sequence


@pytest.mark.parametrize(
    "people",
    [
        ["sub-a_T1w sub-a_FLAIR", "sub-b_T2w"],
        ["sub-01_ses-1_T1w", "sub-01_ses-2_FLAIR"],
        ["patient1_t1c", "patient2_flair"],
        ["case_001_0000 case_001_0001", "case_002_0000"],
        ["BraTS_001_flair BraTS_001_t1ce BraTS_001_seg", "BraTS_002_flair"],
        ["alice_ax_flair alice_sag_t1", "bob_flair"],
        ["ax_t1c sag_3d_t1c cor_flair flair"],
        ["3_t1 5_flair 7_t1"],
        ["smith_se_t1_3 smith_fspgr_t1_4 smith_flair_5"],
        ["a b image1 image2"],
    ],
)
def test_the_names_in_a_folder_tell_people_apart(people):
    owners = {f"{name}.nii.gz": own for own in people for name in own.split()}
    subjects = named_subjects(owners)
    pairs = {(owners[name], subjects[name]) for name in owners}
    assert len(pairs) == len(set(subjects.values())) == len(people)


@pytest.mark.parametrize(
    ("named", "taken", "conflict"),
    [("T2", "T2", False), ("FLAIR", "FLAIR", True), ("T1", "T1c", True), ("DWI", "DWI", True)],
)
def test_a_name_settles_a_close_call_and_a_conflict_is_shown(named, taken, conflict):
    scores = dict.fromkeys(Sequence, 0.0) | {Sequence.T1C: 0.7, Sequence.T2: 0.3}
    pixels = SimpleNamespace(sequence_scores=scores, sequence=Sequence.T1C)
    scan = replace(plain_scan(noise(1, 4, 4)), named_sequence=Sequence(named))
    choice = choose_sequence(scan, pixels, None)
    assert (choice.sequence, f"name says {named}" in (choice.doubt or "")) == (taken, conflict)
    assert choose_sequence(scan, pixels, Sequence.T1C).basis == "user"
