"""What counts as an acknowledgement, by C-STORE and by STOW-RS."""

import json
import socket
import ssl
import subprocess
import threading
import time
from email.utils import formatdate

import pytest
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from candidscan.experiments.benchmark.orthanc import free_port
from candidscan.inference.exports.pacs.objects import encapsulated_pdf
from candidscan.service.errors import ServerError
from candidscan.service.jobs.jobs import TryLaterError
from candidscan.service.pacs.sending import c_store, stow_rs
from candidscan.service.pacs.sending.destination import Destination, RefusedError
from candidscan.service.pacs.sending.settings import SendSettings
from tests.destinations import storage_node, web_service

DOCUMENT = encapsulated_pdf(b"%PDF-")
DICOM_JSON = {"Content-Type": "application/dicom+json; charset=utf-8"}
DICOM_XML = {"Content-Type": "application/dicom+xml"}


def send(url, **settings):
    transport = c_store if url.startswith("dicom") else stow_rs
    with transport.connected(Destination.parse(url), SendSettings(**settings)) as store:
        store(DOCUMENT)


def listing(tag, reason=None, uid=DOCUMENT.SOPInstanceUID):
    item = {"00081155": {"vr": "UI", "Value": [uid]}}
    item |= {"00081197": {"vr": "US", "Value": [reason]}} if reason else {}
    return json.dumps({tag: {"vr": "SQ", "Value": [item]}})


def xml_listing(tag, reason=None):
    def attribute(tag, content):
        return f'<DicomAttribute tag="{tag}">{content}</DicomAttribute>'

    item = attribute("00081155", f'<Value number="1">{DOCUMENT.SOPInstanceUID}</Value>')
    item += attribute("00081197", f'<Value number="1">{reason}</Value>') if reason else ""
    space = "http://dicom.nema.org/PS3.19/models/NativeDICOM"
    sequence = attribute(tag, f'<Item number="1">{item}</Item>')
    return f'<?xml version="1.0"?><NativeDicomModel xmlns="{space}">{sequence}</NativeDicomModel>'


@pytest.mark.parametrize("status", [0x0000, 0xB000, 0xB006, 0xB007, 0xB00E, 0x0111])
def test_warnings_and_duplicates_count_as_stored(status):
    with storage_node(transfer_syntax=ImplicitVRLittleEndian) as pacs:
        pacs.answer = lambda _: status
        send(pacs.url)
    assert [each.SOPInstanceUID for each in pacs.seen] == [DOCUMENT.SOPInstanceUID]


@pytest.mark.parametrize(("status", "words"), [(0xA700, "out of resources"), (0xC123, "C123")])
def test_a_failure_status_refuses_one_object(status, words):
    with storage_node() as pacs:
        pacs.answer = lambda _: status
        with pytest.raises(RefusedError, match=words):
            send(pacs.url)


def test_a_node_that_rejects_or_takes_nothing_or_aborts_is_named_as_such():
    with storage_node(["seg"]) as pacs:
        with pytest.raises(TryLaterError, match="be called OTHER"):
            send(pacs.url.replace("PACS", "OTHER"))
        with pytest.raises(TryLaterError, match=c_store.NO_CLASS):
            send(pacs.url, objects={"pdf"})
    with storage_node() as pacs:
        pacs.answer = lambda event: event.assoc.abort()
        with pytest.raises(RefusedError, match="broke off"):
            send(pacs.url)


@pytest.mark.parametrize("peer", [storage_node, web_service])
def test_a_peer_that_never_answers_times_out(peer):
    over = threading.Event()
    with peer() as pacs:
        pacs.answer = lambda *_: over.wait()
        try:
            with pytest.raises(TryLaterError, match="did not answer"):
                send(pacs.url, timeout_seconds=0.5)
        finally:
            over.set()


@pytest.mark.parametrize("start", ["dicom://PACS@", "http://"])
def test_a_closed_port_is_tried_later(start):
    with pytest.raises(TryLaterError, match="cannot be reached"):
        send(f"{start}127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    "answer",
    [
        (200, DICOM_JSON, listing("00081199")),
        (200, DICOM_JSON, f"[{listing('00081199')}]"),
        (200, DICOM_XML, xml_listing("00081199")),
        (409, DICOM_JSON, listing("00081198", 0xB00E)),
        (409, DICOM_XML, xml_listing("00081198", 0x0111)),
        (202, DICOM_JSON, listing("00081199")),
        (409, DICOM_JSON, listing("00081198", 0x0111)),
    ],
)
def test_stow_answers_that_acknowledge(answer):
    with web_service() as pacs:
        pacs.answer = lambda: answer
        send(pacs.url, token="sesame")
    assert [each["Authorization"] for each in pacs.seen] == ["Bearer sesame"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((200, {"Content-Type": "text/html"}, "<p>Log in"), "not answer as a DICOMweb"),
        ((200, DICOM_JSON, listing("00081198", 0xA700)), "out of resources"),
        ((202, DICOM_JSON, listing("00081198", 0x0122)), "does not take this kind"),
        ((202, DICOM_JSON, listing("00081199", uid="1.2")), "HTTP 202"),
        ((200, DICOM_JSON, listing("00081199", uid="1.2")), "does not list it"),
        ((200, DICOM_JSON, '{"00081199": {"vr": "SQ", "Value": []}}'), "does not list it"),
        ((200, DICOM_JSON, "{}"), "does not list it"),
        ((200, DICOM_JSON, listing("00081199") + " " * 2**20), "does not list it"),
        ((200, {}, ""), "does not list it"),
        ((204, {}, ""), "does not list it"),
        ((200, DICOM_XML, "<NativeDicomModel/>"), "does not list it"),
        ((200, DICOM_XML, "<Native"), "does not list it"),
        ((200, DICOM_XML, xml_listing("00081198", 0xA700)), "out of resources"),
        ((409, DICOM_JSON, listing("00081198", 0xB00F)), "B00F"),
        ((409, DICOM_JSON, listing("00081198", 0x0111, uid="1.2")), "HTTP 409"),
        ((409, DICOM_JSON, "[1]"), "HTTP 409"),
        ((401, {}, ""), "credentials"),
        ((307, {"Location": "/elsewhere"}, ""), "never followed"),
        ((503, {}, "Zebulon is locked"), r"^it is busy or has a fault \(HTTP 503\)$"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_stow_answers_that_do_not(answer, words):
    with web_service() as pacs:
        pacs.answer = lambda: answer
        with pytest.raises(TryLaterError, match=words):
            send(pacs.url, user="me", password="pw")
    assert [each["Authorization"] for each in pacs.seen] == ["Basic bWU6cHc="]


@pytest.mark.parametrize("peer", [storage_node, web_service])
def test_tls_checks_both_sides(peer, tmp_path):
    for name, address in {"right": "IP:127.0.0.1", "wrong": "DNS:pacs.example"}.items():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        command += f"-subj /CN={name} -addext subjectAltName={address} -keyout {name} -out {name}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    right, wrong = tmp_path / "right", tmp_path / "wrong"

    def serving(certificate):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=right)
        context.load_cert_chain(certificate)
        context.verify_mode = ssl.CERT_REQUIRED
        return peer(tls=context)

    with serving(right) as pacs:
        if peer is web_service:
            pacs.answer = lambda: (200, DICOM_JSON, listing("00081199"))
        for lacking in ({"ca_file": right}, {"certificate_file": right}):
            with pytest.raises(TryLaterError):
                send(pacs.url, timeout_seconds=2, **lacking)
        with pytest.raises(ServerError, match="CA_FILE"):
            send(pacs.url, ca_file=tmp_path / "absent")
        assert pacs.seen == []
        send(pacs.url, ca_file=right, certificate_file=right)
        assert len(pacs.seen) == 1
    with serving(wrong) as pacs, pytest.raises(TryLaterError, match="TLS"):
        send(pacs.url, ca_file=wrong, certificate_file=right)


def test_a_busy_node_is_not_blamed_on_the_ae_titles():
    with storage_node() as pacs:
        pacs.entity.maximum_associations = 1
        first = c_store.connected(Destination.parse(pacs.url), SendSettings())
        with first, pytest.raises(TryLaterError, match=c_store.BUSY):
            send(pacs.url)


def test_a_node_that_takes_both_syntaxes_gets_the_explicit_one():
    used = []
    with storage_node(transfer_syntax=[ImplicitVRLittleEndian, ExplicitVRLittleEndian]) as pacs:
        pacs.answer = lambda event: used.append(event.context.transfer_syntax) or 0
        send(pacs.url)
    assert used == [ExplicitVRLittleEndian]


@pytest.mark.parametrize(("length", "timeout_seconds"), [(2**30, 60), (100, 0.5)])
def test_a_node_whose_pdu_is_too_long_or_stalls_is_left(length, timeout_seconds):
    def answer():
        with server.accept()[0] as link:
            link.sendall(b"\2\0" + length.to_bytes(4, "big"))
            while link.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        url, started = f"dicom://PACS@127.0.0.1:{server.getsockname()[1]}", time.monotonic()
        with pytest.raises(TryLaterError, match="did not answer as a DICOM node"):
            send(url, timeout_seconds=timeout_seconds)
    assert time.monotonic() - started < 30


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, False), (503, True)])
def test_a_busy_web_service_is_left_alone_for_as_long_as_it_asks(status, as_date):
    pause = formatdate(time.time() + 300, usegmt=True) if as_date else "300"
    with web_service() as pacs:
        pacs.answer = lambda: (status, {"Retry-After": pause}, "")
        with pytest.raises(TryLaterError, match="busy") as caught:
            send(pacs.url)
    assert not isinstance(caught.value, RefusedError)
    assert caught.value.pause_seconds == pytest.approx(300, abs=20)
