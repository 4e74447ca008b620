"""A product's answer by the API, and who sees it in the case's list."""

import nibabel
import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from candidscan.data.vocabulary import Label
from candidscan.pages import server
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.products.coverage import SENT_NOTHING
from candidscan.service.vocabulary import Consent
from tests.builders import dicom_bytes
from tests.products import TUMOUR, VENTRICLE, in_patient, seg_of
from tests.received import new_study
from tests.service.pacs.test_studies import only_case, send, small
from tests.service.products.test_reading import box, drawn, on_sqlite

pytestmark = on_sqlite


@pytest.fixture
def as_(site):
    app = Starlette(routes=server.routes(site), middleware=server.middleware(site))

    def client(user):
        token = site.logins.new_api_token(user, "test", 1)
        return TestClient(app, headers={"Authorization": f"Bearer {token}"})

    return client


def nifti_of(series, mask):
    """Placed by highdicom's coordinates of the images, as (column, row, slice) in RAS."""
    corner, down, right = in_patient(series[0], [0, 1, 0], [0, 0, 1])
    (above,) = in_patient(series[1], [0], [0])
    affine = np.eye(4)
    affine[:3] = np.column_stack([right - corner, down - corner, above - corner, corner])
    return nibabel.Nifti1Image(mask.T.astype("u1"), np.diag([-1, -1, 1, 1]) @ affine).to_bytes()


def test_a_finding_a_label_and_a_mask_are_stored_once_and_a_correction_adds_a_version(
    clinic, site, as_
):
    send(site, series := small(new_study()))
    admin, path = as_(clinic.admin), f"/api/v1/cases/{only_case(site).row.id}/results"
    assert admin.get(path).json()["no_answer"] == {"acme": SENT_NOTHING}

    form = {"model": "ACME", "version": "4.0", "finding": "true", "label": "Glioblastoma"}
    mask = {"mask": ("mask.nii", nifti_of(series, box()))}
    first, again = (admin.post(path, data=form, files=mask) for _ in range(2))
    assert (first.status_code, again.json()) == (201, first.json())
    assert np.array_equal(drawn(site), box())

    only_anatomy = seg_of(series, 2 * box().astype("u1"), [TUMOUR, VENTRICLE])
    empty = {"mask": ("mask.dcm", dicom_bytes(only_anatomy))}
    admin.post(path, data=form | {"finding": "false", "label": "No tumor"}, files=empty)
    listed = admin.get(path).json()
    assert listed["no_answer"] == {}
    assert [
        (each["model"], each["version"], each["label"], each["volumes_ml"]["whole"])
        for each in listed["items"][1:]
    ] == [("acme 4.0", 1, "glioma", 0.36), ("acme 4.0", 2, "none", 0)]
    assert [each.model for each in site.products.listed(OPERATOR)[0].versions] == ["acme 4.0"]


def test_an_unfit_answer_is_refused_with_its_cause(clinic, site, as_):
    send(site, series := small(new_study()))
    admin, path = as_(clinic.admin), f"/api/v1/cases/{only_case(site).row.id}/results"
    marked = nifti_of(series, box())
    for fields, mask, words in (
        ({"model": "nobody"}, None, "No product of that name"),
        ({"version": series[0].StudyInstanceUID}, None, "no UID"),
        ({"label": "stroke"}, None, "names no tumour"),
        ({"label": "none"}, None, "label none contradicts"),
        ({"finding": "false"}, marked, "marks a lesion"),
        ({}, nifti_of(series, box(side=0)), "is empty"),
        ({}, b"a,b\n1,2\n", "cannot be used"),
        ({"series": "1"}, marked, "from 0 to 0"),
    ):
        form = {"model": "acme", "finding": "true"} | fields
        answer = admin.post(path, data=form, files=mask and {"mask": ("mask", mask)})
        assert (answer.status_code, words in answer.text) == (422, True), answer.text
    assert admin.get(path).json()["total"] == 1


def test_only_an_admin_gives_or_sees_it_and_only_for_a_case_given_for_review(clinic, site, as_):
    admin, owner = as_(clinic.admin), as_(clinic.clinician)
    given, private = (
        f"/api/v1/cases/{clinic.upload(Label.GLIOMA, consent=consent).case_id}/results"
        for consent in (Consent.REVIEW, Consent.PRIVATE)
    )
    form = {"model": "acme", "finding": "false"}
    asked = ((owner, given), (admin, private), (admin, given))
    assert [client.post(path, data=form).status_code for client, path in asked] == [403, 404, 201]
    findings = [[r["finding"] for r in each.get(given).json()["items"]] for each in (owner, admin)]
    assert (findings, admin.get(private).status_code) == ([[True], [True, False]], 404)
    assert len(site.audit_log.search(OPERATOR, "saw")) == 1
