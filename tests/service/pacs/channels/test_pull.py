import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from candidscan.service.accounts.user import OPERATOR
from candidscan.service.pacs import rules
from candidscan.service.pacs.channels import study_fetch, web_archive
from candidscan.service.pacs.channels.pull import Puller, PullError, Search, dicomweb_client
from tests.builders import dicom_bytes, noise
from tests.orthanc import orthanc, upload  # noqa: F401
from tests.products import in_patient, seg_of, structure_set_of
from tests.received import (
    due_jobs,
    new_study,
    received_studies,
    run_due_jobs,
    series_of,
    spooled,
    spooled_contents,
)

MARCH = Search(date(2026, 3, 1), date(2026, 3, 31))


@pytest.fixture
def pacs(orthanc):  # noqa: F811
    yield orthanc
    for study in orthanc.ask("GET", "/studies"):
        orthanc.ask("DELETE", f"/studies/{study}")


@pytest.fixture
def scripted():
    """A server that gives one answer to everything, and notes what it was asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers.get("Authorization")))
            status, body = server.answer
            self.send_response(status)
            self.send_header("Location", f"{server.url}/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def small(study, count=1, **tags):
    return series_of(study, noise(count, 16, 16), **tags)


def listed(count, **tags):
    studies = (small(new_study(**tags))[0] for _ in range(count))
    return json.dumps([study.to_json_dict() for study in studies])


def test_the_mri_of_a_period_is_fetched_page_by_page(site, pacs, monkeypatch):
    monkeypatch.setattr(web_archive, "PAGE", 2)
    wanted = [
        each for day in ("01", "15", "31") for each in small(new_study(StudyDate=f"202603{day}"))
    ]
    upload(
        pacs, [*wanted, *small(new_study(StudyDate="20260401")), *small(new_study(), Modality="CT")]
    )
    pulled = Puller(site, dicomweb_client(pacs.dicomweb_url + "/")).pull(MARCH)
    assert pulled.counts == {"found": 3, "fetched": 3, "unchanged": 0, "failed": 0}
    assert set(spooled_contents(site)) == set(map(dicom_bytes, wanted))
    assert len(due_jobs(site)) == 3


def test_one_image_is_enough_to_skip_a_phantom(site, pacs, monkeypatch):
    upload(pacs, small(new_study(AccessionNumber="K1", QualityControlImage="YES"), 3))
    upload(pacs, small(new_study()))
    taken, take = [], site.inbox.take_image
    monkeypatch.setattr(site.inbox, "take_image", lambda *a, **k: taken.append(1) or take(*a, **k))
    puller = Puller(site, dicomweb_client(pacs.dicomweb_url))
    assert [puller.pull(Search(accession="K1")).unchanged for _ in range(2)] == [0, 1]
    assert ([s.reasons for s in received_studies(site)], taken) == ([[rules.PHANTOM]], [1])


def test_only_a_series_that_has_grown_is_fetched_again_even_after_a_restart(site, pacs):
    study = new_study()
    *early, late = small(study, 3)
    upload(pacs, [*early, *small(study)])

    def pull_anew():
        return Puller(site, dicomweb_client(pacs.dicomweb_url)).pull(MARCH).counts

    pull_anew()
    run_due_jobs(site)
    assert (pull_anew()["unchanged"], spooled(site)) == (1, [])
    upload(pacs, [late])
    assert (pull_anew()["fetched"], len(spooled(site))) == (1, 3)
    assert len(received_studies(site)) == 1


def test_a_products_objects_are_fetched_once_and_another_makers_leave_no_trace(clinic, pacs):
    site = clinic.site
    site.products.register(OPERATOR, "acme", "Acme AI")

    def pull_anew():
        counts = Puller(site, dicomweb_client(pacs.dicomweb_url)).pull(MARCH).counts
        run_due_jobs(site)
        return counts

    upload(pacs, series := series_of(new_study(), noise(3, 24, 24)))
    pull_anew()
    square = in_patient(series[1], [2.5, 2.5, 6.5, 6.5], [2.5, 7.5, 7.5, 2.5])
    foreign = seg_of(series, noise(3, 24, 24) > 9, manufacturer="Other")
    upload(pacs, [structure_set_of(series, GTV=[square]), foreign])
    assert [pull_anew()["fetched"] for _ in range(2)] == [1, 0]
    (study,) = received_studies(site)
    _, result = site.results.of_case(study.case_id, with_shadows=True)
    assert (result.model, result.answer.volumes_ml.whole) == ("acme 2.1", 0.1)
    assert (study.reasons, study.awaited, spooled(site)) == ([], {}, [])


def test_a_series_that_we_cannot_decode_is_asked_for_uncompressed(site, pacs, monkeypatch):
    (dataset,) = small(new_study())
    pixels = dataset.PixelData
    dataset.compress("1.2.840.10008.1.2.5")
    upload(pacs, [dataset])
    monkeypatch.setattr(study_fetch, "DECODED", ())
    Puller(site, dicomweb_client(pacs.dicomweb_url)).pull(MARCH)
    assert spooled_contents(site)[0].endswith(pixels)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((302, ""), "redirects"),
        ((401, ""), "Check the token"),
        ((500, ""), "status 500"),
        ((200, "<html>Sign in</html>"), "not valid DICOMweb"),
    ],
)
def test_a_failing_server_is_named_without_the_url(site, scripted, monkeypatch, answer, words):
    monkeypatch.setenv("http_proxy", scripted.url)
    monkeypatch.setenv("no_proxy", "")
    scripted.answer = answer
    with pytest.raises(PullError, match=words) as raised:
        Puller(site, dicomweb_client(scripted.url, token="secret")).pull(Search(accession="A77"))
    assert "A77" not in str(raised.value)
    ((path, authorization),) = scripted.asked
    assert (path.partition("?")[0], authorization) == ("/studies", "Bearer secret")


def test_a_server_that_ignores_filters_is_not_believed(site, scripted):
    scripted.answer = 200, listed(2, StudyDate="20190101")
    puller = Puller(site, dicomweb_client(scripted.url))
    assert puller.pull(MARCH).found == puller.pull(Search(accession="other")).found == 0
