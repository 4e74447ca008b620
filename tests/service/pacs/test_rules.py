import pytest
from pydicom import Dataset, uid

from candidscan.data.readers.dicom import header
from candidscan.data.readers.files import Unpacker, files_under
from candidscan.service.pacs import rules
from candidscan.service.pacs.rules import names_head, names_no_head, reason_to_skip
from tests.inference.exports.test_pacs_objects import built, result_of


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    dataset.ensure_file_meta()
    return dataset


def image(**tags):
    return item(**{"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "Rows": 8} | tags)


def header_says(dataset):
    return reason_to_skip(dataset) or (rules.NOT_HEAD if names_no_head(dataset) else None)


HEAD = """BRAIN; HEAD; MRI Brain W/WO; FH-HEAD^Brain Protocols; MRT Schädel nativ; Kopf KM; SKULL;
IRM cérébrale; IRM encéphale; RM CRÁNEO; RM de crânio; RM encefalo; MRI hersenen; MR głowy;
головного мозга; 頭部MRI; Pituitary dynamic; Hypophyse; IAC; orbits; t1_mprage_head;
BrainLab navigation; hippocampus cor; Head radial BLADE; IRM cervelet; brain cardiac gated DTI"""
OTHER = """KNEE; LSPINE; CSPINE; ABDOMENPELVIS; WHOLEBODY; MRI L-Spine; t2_tse_sag_LWS; MRT Knie li;
IRM épaule; IRM rachis cervical; RM columna lumbar; RM rodilla; RM mama; позвоночник; 腰椎MRI;
head of femur; Femoral head AVN; tête fémorale; radial head; Pancreas head; Hüftkopf; ARM; NECK;
Prostate head first; C-spine HEAD_NECK coil; Wrist in head coil; Fetal brain; PELVIS W/O CONT"""
NO_SIGN = """; t2_tse_cor; SpinEcho; SPIN ECHO; Ax FLAIR; HEAD_NECK; HEADNECK; HeadNeck_20;
Trial arm B; Brain and spine; head and neck; Research^MCBI; main protocol; rect FOV; body coil;
fMRI hand; finger tapping; choroid plexus; cerebrospinal fluid flow; craniocervical spine"""


@pytest.mark.parametrize(("texts", "sign"), [(HEAD, True), (OTHER, False), (NO_SIGN, None)])
def test_what_a_text_names(texts, sign):
    assert [text for text in texts.split(";") if names_head(text.strip()) is not sign] == []


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({}, None),
        ({"Modality": "mri"}, None),
        ({"Modality": ""}, None),
        ({"SOPClassUID": "1.3.46.670589.11.0.0.12.3"}, None),
        ({"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}, rules.NOT_MRI),
        ({"SOPClassUID": uid.CTImageStorage, "Modality": ""}, rules.NOT_MRI),
        ({"SOPClassUID": uid.MRSpectroscopyStorage}, rules.NO_IMAGE),
        ({"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG"}, rules.NO_IMAGE),
        ({"SOPClassUID": uid.GrayscaleSoftcopyPresentationStateStorage}, rules.NO_IMAGE),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, rules.SCREENSHOT),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, rules.SCREENSHOT),
        ({"Manufacturer": "CANDIDSCAN", "BodyPartExamined": "BRAIN"}, rules.OWN_RESULT),
        ({"QualityControlSubject": "YES"}, rules.PHANTOM),
        ({"AnatomicRegionSequence": [item(CodeMeaning="Knee")]}, rules.NOT_HEAD),
        ({"ProcedureCodeSequence": [item(CodeMeaning="MR Liver")]}, rules.NOT_HEAD),
        ({"BodyPartExamined": "HEADNECK", "StudyDescription": "Soft tissue neck"}, rules.NOT_HEAD),
        ({"BodyPartExamined": "BRAIN", "StudyDescription": "Breast cancer staging"}, None),
        ({"BodyPartExamined": "BRAIN", "SeriesDescription": "fMRI left hand"}, None),
        ({"StudyDescription": "Brain and spine"}, None),
        ({"StudyDescription": "Brain and spine", "BodyPartExamined": "TSPINE"}, rules.NOT_HEAD),
        ({"BodyPartExamined": "BRAIN", "SeriesDescription": "Sag T2 C-spine"}, rules.NOT_HEAD),
        ({"BodyPartExamined": "CSPINE", "SeriesDescription": "Ax T1 brain"}, None),
    ],
)
def test_the_reason_for_a_header(tags, reason):
    assert header_says(image(**tags)) == reason
    assert reason_to_skip(image(**tags)) != rules.NOT_HEAD


def test_an_enhanced_file_names_its_anatomy_in_a_functional_group():
    anatomy = item(AnatomicRegionSequence=[item(CodeMeaning="Lumbar spine")])
    spine = image(SharedFunctionalGroupsSequence=[item(FrameAnatomySequence=[anatomy])])
    assert header_says(spine) == rules.NOT_HEAD


def test_each_object_that_we_send_is_known_as_our_own(pipeline):
    objects = built(pipeline, result_of(pipeline))
    reasons = {modality: reason_to_skip(each) for modality, each in objects.items()}
    assert reasons == dict.fromkeys(("SEG", "SR", "DOC", "OT"), rules.OWN_RESULT)


def test_real_files_of_head_mri_are_kept_and_the_others_are_not(corpus):
    others = {
        "dicomdir-pydicom": {None, rules.NO_IMAGE, rules.NOT_MRI, rules.NOT_HEAD},
        "htj2k-rgb": {rules.NOT_MRI},
        "philips-enhanced-multiecho": {None, rules.NO_IMAGE},
        "rtstruct-lung-with-ct-slice": {rules.NO_IMAGE, rules.NOT_MRI},
        "seg-liver-with-ct": {rules.NO_IMAGE, rules.NOT_MRI},
        **{f"wrong-{name}": {rules.NOT_MRI} for name in ("head-ct-tilted", "ultrasound")},
        "wrong-xray-monochrome1": {rules.NOT_MRI},
        "wrong-prostate-adc-zip": {rules.NOT_HEAD},
        **{f"wrong-shoulder-{name}": {rules.NOT_HEAD} for name in ("mr", "mr-jpeg57")},
    }
    zips = sorted((corpus / "dicom").glob("*.zip"))
    assert len(zips) > len(others)
    for path in zips:
        files = Unpacker().unpack(files_under(path))
        dicom = (file for file, head in files if header.looks_like_dicom(head))
        reasons = {header_says(header.read_dataset(file, pixels=False)) for file in dicom}
        assert reasons == others.get(path.stem, {None}), path.name
