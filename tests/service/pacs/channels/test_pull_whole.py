"""Pulling from a server that gives less than it holds."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydicom.uid import ImplicitVRLittleEndian

from candidscan.service.jobs.study_images import NOT_HANDED_OVER
from candidscan.service.pacs.channels import study_fetch
from candidscan.service.pacs.channels.pull import Puller, Search, dicomweb_client
from candidscan.service.pacs.received_studies import NOT_FETCHED
from tests.builders import dicom_bytes
from tests.received import PLANTED, new_study, received_studies, run_due_jobs
from tests.service.pacs.test_late_images import holds_just, stored_scans
from tests.service.pacs.test_studies import only_case, slice_counts, small

LEVELS = {
    "studies": "StudyInstanceUID",
    "series": "SeriesInstanceUID",
    "instances": "SOPInstanceUID",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, pacs = urlsplit(self.path), self.server
        steps = url.path.split("/")[1:]
        named = dict(zip(map(LEVELS.get, steps[::2]), steps[1::2], strict=False))
        images = [each for each in pacs.images if all(each.get(k) == named[k] for k in named)]
        if len(steps) % 2:
            offset = int(parse_qs(url.query).get("offset", [0])[0])
            rows = pacs.paged(steps[-1], self.rows(images, steps[-1]), offset)
            self.answer(200, "application/dicom+json", json.dumps(rows).encode())
        else:
            status, given = pacs.given(images, self.headers["Accept"])
            body = b"".join(b"--x\r\n\r\n" + pacs.encoded(each) + b"\r\n" for each in given)
            self.answer(status, "multipart/related; boundary=x", body + b"--x--")

    def rows(self, images, level):
        groups = {}
        for image in images:
            groups.setdefault(image.get(LEVELS[level]), []).append(image)
        counts = [{"00201209": {"vr": "IS", "Value": [len(each)]}} for each in groups.values()]
        rows = [each[0][:0x00280000].to_json_dict() for each in groups.values()]
        has_counts = level == "series" and self.server.counts
        return [a | b for a, b in zip(rows, counts, strict=True)] if has_counts else rows

    def answer(self, status, kind, body):
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def pacs():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.images, server.counts, server.encoded = small(new_study(), 6), True, dicom_bytes
        server.paged = lambda _, rows, offset: rows[offset:]
        server.given = lambda images, _: (200, images)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pull(clinic, pacs):
    puller = Puller(clinic.site, dicomweb_client(f"http://127.0.0.1:{pacs.server_port}"))

    def once():
        pulled = puller.pull(Search(accession=PLANTED["AccessionNumber"]))
        run_due_jobs(clinic.site)
        return pulled

    return once


def answer_of(site):
    return site.results.served(only_case(site).row.id).answer


@pytest.mark.parametrize(
    ("status", "counts"), [(206, True), (206, False), (200, True), (200, False)]
)
def test_what_a_series_lacks_is_fetched_image_by_image(clinic, pacs, pull, status, counts):
    pacs.given, pacs.counts = lambda images, _: (status, images[:2]), counts
    assert pull().problems == []
    assert holds_just(clinic.site, pacs.images)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_series_that_stays_short_fails_the_pull_until_it_comes(clinic, pacs, pull, is_listed):
    site, honest, pacs.counts = clinic.site, pacs.given, is_listed
    pacs.paged = lambda level, rows, offset: rows[offset:] * (is_listed or level != "instances")
    pacs.given = lambda images, _: (206, images[:4]) if images[1:] else (404, [])
    assert pull().problems == [study_fetch.SHORT.format(4)]
    assert stored_scans(site)[0].missing == (NOT_HANDED_OVER,)
    assert received_studies(site)[0].reasons == [NOT_FETCHED]
    pacs.given = honest
    assert (pull().counts["fetched"], received_studies(site)[0].reasons) == (1, [])
    assert holds_just(site, pacs.images)


@pytest.mark.parametrize("status", [403, 404, 406, 500])
def test_a_declined_series_is_named_and_the_others_are_analysed(clinic, pacs, pull, status):
    site, honest, study = clinic.site, pacs.given, new_study()
    pacs.images = [*small(study, 2), *small(study, 3, seed=1)]
    pacs.given = lambda images, _: (200, images) if images[2:] else (status, [])
    (problem,) = pull().problems
    assert (f"status {status}" in problem, slice_counts(site)) == (True, [3])
    assert (answer_of(site).complete, answer_of(site).verdict) == (False, "caution")
    pacs.given = honest
    assert (pull().problems, slice_counts(site), answer_of(site).missing) == ([], [3, 2], ())


@pytest.mark.parametrize(("studies", "may_be_cut"), [(1, False), (3, True)])
def test_a_search_that_ignores_the_offset_may_be_cut_short(pacs, pull, studies, may_be_cut):
    pacs.images = [image for _ in range(studies) for image in small(new_study(), 1)]
    pacs.paged = lambda _, rows, offset: rows[:2]
    pulled = pull()
    assert (pulled.may_be_cut, pulled.counts["fetched"]) == (may_be_cut, min(studies, 2))


def test_a_list_of_series_that_may_be_cut_short_makes_the_study_incomplete(clinic, pacs, pull):
    study = new_study()
    pacs.images = [image for seed in range(3) for image in small(study, 2, seed)]
    pacs.paged = lambda _, rows, offset: rows[:2]
    assert (pull().problems, answer_of(clinic.site).complete) == ([study_fetch.LIST_CUT], False)


@pytest.mark.parametrize("value", [{}, {"Value": [None]}, {"Value": [""]}, {"Value": ["many"]}])
def test_an_empty_number_counts_as_not_stated(clinic, pacs, pull, value):
    empty = {tag: {"vr": "IS"} | value for tag in ("00201206", "00201208", "00201209")}
    pacs.paged = lambda _, rows, offset: [row | empty for row in rows[offset:]]
    assert (pull().problems, slice_counts(clinic.site)) == ([], [6])


@pytest.mark.parametrize("asked", ["*", ImplicitVRLittleEndian])
@pytest.mark.parametrize("skipped_bytes", [0, 132])
def test_a_series_in_implicit_vr_is_fetched(clinic, pacs, pull, asked, skipped_bytes):
    for image in pacs.images:
        image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    pacs.encoded = lambda image: dicom_bytes(image)[skipped_bytes:]
    pacs.given = lambda images, accept: (200, images) if accept.endswith(asked) else (406, [])
    assert pull().problems == []
    assert holds_just(clinic.site, pacs.images)
