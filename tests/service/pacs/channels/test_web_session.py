import time

import pytest
import requests

from candidscan.service.pacs.channels.pull import dicomweb_client
from tests.destinations import web_service

NOTHING_FOUND = (200, {"Content-Type": "application/dicom+json"}, "[]")


def test_a_search_names_the_port_in_host():
    with web_service() as pacs:
        pacs.answer = lambda: NOTHING_FOUND
        dicomweb_client(pacs.url).search_for_studies()
    assert [each.get_all("Host") for each in pacs.seen] == [[pacs.url.split("/")[2]]]


def test_a_busy_server_is_asked_again_after_the_pause_that_it_names(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    answers = [(429, {"Retry-After": "7"}, ""), (503, {"Retry-After": "9999"}, ""), NOTHING_FOUND]
    with web_service() as pacs:
        pacs.answer = iter(answers).__next__
        assert dicomweb_client(pacs.url).search_for_studies() == []
    assert pauses == [7, 120]


@pytest.mark.parametrize(("status", "tries"), [(503, 5), (500, 1)])
def test_a_server_that_stays_busy_or_fails_is_given_up(monkeypatch, status, tries):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with web_service() as pacs:
        pacs.answer = lambda: (status, {}, "")
        with pytest.raises(requests.HTTPError, match=str(status)):
            dicomweb_client(pacs.url).search_for_studies()
    assert len(pacs.seen) == tries
