import pytest
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from requests import Session

from candidscan.pages.http.api import stow
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.vocabulary import Role, TokenScope
from tests.builders import dicom_bytes, noise, open_site
from tests.orthanc import orthanc, upload  # noqa: F401
from tests.received import (
    PLANTED,
    due_jobs,
    new_study,
    received_studies,
    series_of,
    spooled_contents,
)
from tests.server import serve

ROOT = "/api/v1/dicomweb"
RELATED = 'Multipart/Related; Type=application/dicom; Boundary="edge"'


@pytest.fixture(scope="module")
def site(pipeline, tmp_path_factory):
    return open_site(pipeline, tmp_path_factory.mktemp("stow"))


@pytest.fixture(scope="module")
def server(site):
    with serve(site.spool.folder.parent, workers=0, CANDIDSCAN_QUIET_SECONDS="0.001") as running:
        account = site.accounts.for_token(OPERATOR, "pacs", Role.CLINICIAN)
        running.token = site.logins.new_api_token(account, "test", 1, TokenScope.STORE)
        yield running
    log = running.log.read_text()
    assert [
        word for word in ("Traceback", "1.2.826", "R-17", *PLANTED.values()) if word in log
    ] == []


def images(count=1, side=16, **tags):
    return series_of(new_study(), noise(count, side, side), **tags)


def body_of(*files):
    parts = (b"--edge\r\nContent-Type: application/dicom\r\n\r\n%b\r\n" % file for file in files)
    return b"".join(parts) + b"--edge--\r\n"


def post(server, body, path="/studies", kind=RELATED):
    with server.client(server.token) as client:
        return client.post(ROOT + path, content=body, headers={"Content-Type": kind})


def is_stored(site, datasets):
    return set(map(dicom_bytes, datasets)) <= set(spooled_contents(site))


@pytest.mark.parametrize("side", [16, 600], ids=["at once", "in chunks"])
def test_dicomweb_client_stores_a_study_with_a_reference(site, server, side):
    session, datasets = Session(), images(3, side)
    session.trust_env, session.params = False, {"reference": "R-17"}
    client = DICOMwebClient(
        server.url + ROOT, session, headers={"Authorization": f"Bearer {server.token}"}
    )
    answer = client.store_instances(datasets, datasets[0].StudyInstanceUID)
    stored = [item.ReferencedSOPInstanceUID for item in answer.ReferencedSOPSequence]
    assert stored == [dataset.SOPInstanceUID for dataset in datasets]
    assert "FailedSOPSequence" not in answer
    study = received_studies(site)[-1]
    assert (study.channel, study.reference_hash) == ("STOW-RS", site.hashes.of_reference("r-17"))
    assert study.id in [job.study_id for job in due_jobs(site)]


def test_orthanc_stores_a_study(site, server, orthanc):  # noqa: F811
    study = upload(orthanc, datasets := images(3))
    own = {
        "Url": f"{server.url}{ROOT}/",
        "HttpHeaders": {"Authorization": f"Bearer {server.token}"},
    }
    orthanc.ask("PUT", "/dicom-web/servers/candidscan", json=own)
    orthanc.ask("POST", "/dicom-web/servers/candidscan/stow", json={"Resources": [study]})
    assert is_stored(site, datasets)


def test_each_refused_file_is_listed_with_its_reason(site, server):
    (own,), (other,) = images(), images()
    path = f"/studies/{own.StudyInstanceUID}"
    response = post(server, body_of(dicom_bytes(own), dicom_bytes(other), b"not DICOM"), path)
    assert (response.status_code, response.headers["content-type"]) == (202, stow.DICOM_JSON)
    answer = Dataset.from_json(response.text)
    (failed,), (nameless,) = answer.FailedSOPSequence, answer.OtherFailuresSequence
    assert (failed.ReferencedSOPInstanceUID, failed.FailureReason) == (other.SOPInstanceUID, 0xC409)
    assert nameless.FailureReason == 0xC000
    assert (is_stored(site, [own]), is_stored(site, [other])) == (True, False)
    assert post(server, body_of(dicom_bytes(other)), path).status_code == 409


def test_a_wrong_request_stores_nothing(site, server):
    body = body_of(dicom_bytes((datasets := images())[0]))
    assert server.ask(f"{ROOT}/studies", "POST", body, Content_Type=RELATED).status == 401
    for kind in (
        "application/dicom",
        'multipart/related; type="application/dicom+xml"; boundary=a',
    ):
        assert post(server, body, kind=kind).status_code == 415
    assert post(server, body, kind="multipart/related").status_code == 400
    for malformed in (body[:-50], b"", b"--edge--", b"--other\r\n\r\n"):
        assert post(server, malformed).status_code == 400
    assert not is_stored(site, datasets)


def test_a_fault_of_the_data_folder_fails_the_whole_request(site, server):
    body = body_of(*map(dicom_bytes, [*images(Modality="CT"), *images()]))
    site.spool.folder.mkdir(exist_ok=True)
    aside = site.spool.folder.rename(site.spool.folder.with_name("aside"))
    site.spool.folder.touch()
    response = post(server, body)
    site.spool.folder.unlink()
    aside.rename(site.spool.folder)
    assert (response.status_code, response.headers["retry-after"]) == (503, "60")
    assert Dataset.from_json(response.text).FailedSOPSequence[0].FailureReason == 0xA702
    assert post(server, body).status_code == 200


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_parts_come_whole_however_they_are_cut_and_a_large_one_is_not_held(monkeypatch, size):
    monkeypatch.setattr(stow, "MAX_OBJECT_BYTES", 40)
    tricky = b"\r\n--edg\r\n--edgy\r\n"
    body, parts = body_of(tricky, bytes(41), bytes(40)), stow._Parts(b"edge")
    chunks = (body[start : start + size] for start in range(0, len(body), size))
    found = [part for chunk in chunks for part in parts.completed_by(chunk)]
    assert (found, parts.has_ended) == ([tricky, stow.TOO_LARGE, bytes(40)], True)
