import errno
import io
import logging
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from select import select as select_sockets

import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import get_decoder
from pynetdicom import AE, build_context
from sqlmodel import select

from candidscan.service.errors import SiteError
from candidscan.service.pacs import rules
from candidscan.service.pacs.channels import association as caller
from candidscan.service.pacs.channels import node
from candidscan.service.pacs.channels.negotiation import DECODED
from candidscan.service.pacs.channels.node import Node, listening, tls_context
from candidscan.service.pacs.channels.transfer import Status
from candidscan.service.storage.database import Unavailable
from candidscan.service.storage.queue_tables import Job
from candidscan.service.storage.tables import now
from tests.builders import dicom_bytes, noise
from tests.received import (
    new_study,
    received_studies,
    series_of,
    spooled,
    spooled_contents,
    wait_until,
)

QUIET = timedelta(hours=1)
PRIVATE_CLASS = "1.3.12.2.1107.5.9.1"
needs_dcmtk = pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="DCMTK is not on PATH")


@pytest.fixture
def port(site):
    with listening(Node("127.0.0.1", 0, "CANDIDSCAN", ["PACS"]), site.inbox, QUIET) as port:
        yield port


def images(count=1, **tags):
    return series_of(new_study(), noise(count, 64, 64) >> 4, **tags)


def dcmtk(program, port, *words, calling="PACS", called="CANDIDSCAN"):
    # pynetdicom installs programs of the same names.
    path = Path(shutil.which("dcmcjpeg")).with_name(program)
    command = [path, "-aet", calling, "-aec", called, "127.0.0.1", port, *words]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


@contextmanager
def association(port, *classes):
    entity = AE("PACS")
    for each in classes or [uid.MRImageStorage]:
        entity.add_requested_context(each, uid.ExplicitVRLittleEndian)
    yield (opened := entity.associate("127.0.0.1", port, ae_title="CANDIDSCAN"))
    opened.release()


def quiet_periods_left(site):
    with site.database.session() as session:
        return round((session.exec(select(Job)).one().due_at - now()) / QUIET)


def without_file_meta(content):
    return content[144 + int.from_bytes(content[140:144], "little") :]


@needs_dcmtk
def test_only_a_listed_caller_that_asks_for_our_title_is_answered(port, caplog):
    assert dcmtk("echoscu", port).returncode == 0
    assert "Calling AE Title Not Recognized" in dcmtk("echoscu", port, calling="OTHER").stderr
    assert "Called AE Title Not Recognized" in dcmtk("echoscu", port, called="OTHER").stderr
    assert wait_until(lambda: [r for r in caplog.records if getattr(r, "calling", "") == "OTHER"])


@needs_dcmtk
@pytest.mark.parametrize(
    ("converter", "proposal"),
    [
        ("dcmconv +te", "-xe"),
        ("dcmconv +ti", "-xi"),
        ("dcmconv +tb", "-xb"),
        ("dcmconv +td", "-xd"),
        ("dcmcrle", "-xr"),
        ("dcmcjpeg +e1", "-xs"),
        ("dcmcjpeg +ee", "-xx"),
        ("dcmcjpls", "-xt"),
    ],
)
def test_storescu_files_are_stored_as_they_were_sent(site, port, tmp_path, converter, proposal):
    (file := tmp_path / "image").write_bytes(dicom_bytes(images()[0]))
    subprocess.run([*converter.split(), file, file], check=True)
    assert dcmtk("storescu", port, proposal, file).returncode == 0
    (stored,) = spooled_contents(site)
    sent, kept = pydicom.dcmread(file), pydicom.dcmread(io.BytesIO(stored))
    assert kept.file_meta.TransferSyntaxUID == sent.file_meta.TransferSyntaxUID
    assert (kept.PixelData, kept.PatientName) == (sent.PixelData, sent.PatientName)


@needs_dcmtk
def test_tls_lets_in_only_a_trusted_caller_and_a_silent_one_stalls_nobody(site, tmp_path):
    for name in ("node", "pacs", "stranger"):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -out {name} -keyout"
        subprocess.run([*command.split(), f"{name}.key"], cwd=tmp_path, capture_output=True)
    (file := tmp_path / "image").write_bytes(dicom_bytes(images()[0]))
    own, key = tmp_path / "node", tmp_path / "node.key"
    with pytest.raises(SiteError, match="belong together"):
        tls_context(own, tmp_path / "pacs.key", None)
    secured = Node("127.0.0.1", 0, "CANDIDSCAN", ["PACS"], tls_context(own, key, tmp_path / "pacs"))

    def store_as(name):
        identity = ("+tls", tmp_path / f"{name}.key", tmp_path / name, "+cf", own, "-ta", 20)
        return dcmtk("storescu", port, *identity, file).returncode

    with (
        listening(secured, site.inbox, QUIET) as port,
        socket.create_connection(("127.0.0.1", port)),
    ):
        assert dcmtk("storescu", port, file).returncode != 0
        assert store_as("stranger") != 0
        assert not spooled(site)
        assert store_as("pacs") == 0
    assert len(spooled(site)) == 1


def test_the_bytes_are_on_disk_unchanged_when_success_is_answered(site, port):
    sent = dicom_bytes(images()[0])
    with association(port) as link:
        assert link.send_c_store(pydicom.dcmread(io.BytesIO(sent))).Status == 0
        assert without_file_meta(spooled_contents(site)[0]) == without_file_meta(sent)


def test_other_and_private_classes_are_accepted_and_only_counted(site, port):
    (ct,) = images(SOPClassUID=uid.CTImageStorage, Modality="CT")
    (private,) = images(SOPClassUID=PRIVATE_CLASS)
    del private.Rows, private.PixelData
    query, commitment = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.1.20.1"
    with association(port, uid.CTImageStorage, PRIVATE_CLASS, query, commitment) as link:
        assert [each.abstract_syntax for each in link.rejected_contexts] == [query, commitment]
        assert [link.send_c_store(each).Status for each in (ct, private)] == [0, 0]
    assert [s.reasons for s in received_studies(site)] == [[rules.NOT_MRI], [rules.NO_IMAGE]]
    assert not spooled(site)


def test_each_context_gets_its_own_first_lossless_syntax_and_what_cannot_be_decoded_none(port):
    explicit, implicit = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
    lossy, lossless = uid.JPEG2000, uid.JPEGLSLossless
    offers = [
        ([explicit, lossless], explicit),
        ([lossless, explicit], lossless),
        ([lossy, implicit, lossless], lossless),
        ([lossy, implicit], implicit),
        ([lossy], lossy),
        ([uid.MPEG2MPML, uid.JPEG2000MC], None),
    ]
    contexts = [build_context(uid.MRImageStorage, offered) for offered, _ in offers]
    contexts.append(build_context(uid.VideoEndoscopicImageStorage, uid.MPEG2MPML))
    link = AE("PACS").associate("127.0.0.1", port, contexts, ae_title="CANDIDSCAN")
    chosen = {each.context_id // 2: each.transfer_syntax[0] for each in link.accepted_contexts}
    link.release()
    assert [chosen.get(n) for n in range(7)] == [*(best for _, best in offers), uid.MPEG2MPML]


def test_the_granted_syntaxes_are_those_with_a_decoder_and_the_statement_lists_them():
    def has_decoder(syntax):
        try:
            return get_decoder(syntax).is_available
        except NotImplementedError:
            return False

    assert set(DECODED) == set(filter(has_decoder, uid.AllTransferSyntaxes))
    statement = (Path(__file__).parents[4] / "docs/conformance.md").read_text("utf-8")
    listed = statement.partition("#### Transfer syntaxes")[2].partition("####")[0]
    assert re.findall(r"1\.2\.840[\d.]*\d", listed) == list(DECODED)
    assert set(re.findall(r"^\| ([0-9A-F]{4}) ", statement, re.M)) == {f"{s:04X}" for s in Status}


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 0xA700),
        (Unavailable("BEGIN", None, Exception("connection refused")), 0xA701),
        (PermissionError(errno.EACCES, "Permission denied"), 0xA702),
        (MemoryError(), 0xA703),
        (KeyError("Zebulon"), 0x0110),
    ],
)
def test_a_fault_of_ours_is_answered_as_one_and_the_study_waits_for_the_rest(
    site, port, monkeypatch, caplog, fault, status
):
    def fail(*_):
        raise fault

    caplog.set_level(logging.INFO, "candidscan.pacs")
    first, second = images(2)
    with association(port) as link:
        assert link.send_c_store(first).Status == 0
        monkeypatch.setattr(site.spool, "write", fail)
        assert link.send_c_store(second).Status == status
    wait_until(lambda: "transfer" in caplog.messages)
    assert (len(spooled(site)), quiet_periods_left(site)) == (1, 5)
    assert "Zebulon" not in str([vars(record) for record in caplog.records])


def test_a_bad_or_too_large_file_is_refused_and_the_next_is_taken(site, port, monkeypatch):
    monkeypatch.setattr(caller, "MAX_OBJECT_BYTES", 100_000)
    nameless, good = images(2)
    del nameless.StudyInstanceUID
    large, huge = (series_of(new_study(), noise(1, side, side))[0] for side in (300, 1300))
    with association(port) as link:
        answers = [link.send_c_store(each) for each in (nameless, large, huge, good)]
    assert [answer.Status for answer in answers] == [0xC000, 0xC001, 0xC001, 0]
    assert answers[0].ErrorComment == "it has no StudyInstanceUID"
    assert len(spooled(site)) == 1


@pytest.mark.parametrize(("ending", "periods"), [("release", 1), ("abort", 5)])
def test_the_quiet_period_starts_with_a_release_only(site, port, caplog, ending, periods):
    caplog.set_level(logging.INFO, "candidscan.pacs")
    with association(port) as link:
        link.send_c_store(images()[0])
        getattr(link, ending)()
    wait_until(lambda: "transfer" in caplog.messages)
    assert quiet_periods_left(site) == periods


def test_it_also_starts_while_an_idle_association_stays_open(site, monkeypatch):
    ended = []
    monkeypatch.setattr(site.inbox, "transfer_ended", lambda studies, _: ended.extend(studies))
    own = Node("127.0.0.1", 0, "CANDIDSCAN", ["PACS"])
    with listening(own, site.inbox, timedelta(seconds=0.1)) as port, association(port) as link:
        link.send_c_store(images()[0])
        assert wait_until(lambda: ended) == [received_studies(site)[0].id]
        assert link.is_established


def test_a_port_in_use_is_named(site, port):
    with (
        pytest.raises(SiteError, match=f"port {port}: Address already in use"),
        listening(Node("127.0.0.1", port, "OTHER", ["PACS"]), site.inbox, QUIET),
    ):
        pass


def request_pdu(calling=b"PACS", padding=b" "):
    """An A-ASSOCIATE-RQ for C-ECHO, byte by byte as in PS3.8 9.3.2."""

    def item(kind, content):
        return bytes([kind, 0]) + len(content).to_bytes(2, "big") + content

    context = b"\1\0\0\0" + item(0x30, b"1.2.840.10008.1.1") + item(0x40, b"1.2.840.10008.1.2")
    user = item(0x51, (16384).to_bytes(4, "big")) + item(0x52, b"1.2.3")
    items = item(0x10, b"1.2.840.10008.3.1.1.1") + item(0x20, context) + item(0x50, user)
    titles = b"CANDIDSCAN".ljust(16, padding) + calling.ljust(16, padding)
    body = b"\0\1\0\0" + titles + bytes(32) + items
    return b"\1\0" + len(body).to_bytes(4, "big") + body


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=20)


def answer_to(link, pdu):
    """The type of the next PDU: 2 accepts, 3 rejects and 7 aborts."""
    link.sendall(pdu)
    head = link.recv(6, socket.MSG_WAITALL)
    link.recv(int.from_bytes(head[2:], "big"), socket.MSG_WAITALL)
    return head[0]


@pytest.mark.parametrize(("calling", "answer"), [(b"PACS", 2), (b"PACS \0x", 2), (b"PAC\0S", 3)])
def test_an_ae_title_ends_at_a_null(port, calling, answer):
    with connect(port) as link:
        assert answer_to(link, request_pdu(calling, padding=b"\0")) == answer


@pytest.mark.parametrize("stays_open", [False, True])
@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.0\r\n\r\n", b"\1\0\0\0\0\4junk", b"\1\0"])
def test_port_checks_hold_no_place(port, sent, stays_open):
    with ExitStack() as checks:
        for _ in range(2 * node.MAX_ASSOCIATIONS):
            link = checks.enter_context(connect(port))
            link.sendall(sent)
            if not stays_open:
                link.close()
        with association(port) as pacs:
            assert pacs.send_c_store(images()[0]).Status == 0


def test_the_longest_silent_of_too_many_connections_is_closed(port, monkeypatch):
    monkeypatch.setattr(node, "MAX_SILENT_CONNECTIONS", 1)
    with connect(port) as one, connect(port) as other:
        (closed,), _, _ = select_sockets([one, other], [], [], 20)
        assert closed.recv(1) == b""
        assert answer_to(other if closed is one else one, request_pdu()) == 2


def test_a_full_node_rejects_as_transient_and_has_a_place_again_after_a_close(site, monkeypatch):
    monkeypatch.setattr(node, "MAX_ASSOCIATIONS", 1)
    with listening(Node("127.0.0.1", 0, "CANDIDSCAN", ["PACS"]), site.inbox, QUIET) as port:

        def answer():
            with connect(port) as link:
                link.sendall(request_pdu())
                return link.recv(10, socket.MSG_WAITALL)

        with connect(port) as first:
            assert answer_to(first, request_pdu()) == 2
            assert answer() == bytes([3, 0, 0, 0, 0, 4, 0, 2, 3, 2])
        assert wait_until(lambda: answer()[0] == 2, seconds=20)


@pytest.mark.parametrize("is_associated", [False, True])
def test_a_pdu_over_the_limit_is_aborted_from_its_header(port, is_associated):
    with connect(port) as link:
        if is_associated:
            assert answer_to(link, request_pdu()) == 2
        kind = b"\4\0" if is_associated else b"\1\0"
        assert answer_to(link, kind + (2**20 + 1).to_bytes(4, "big")) == 7
        assert link.recv(1) == b""


def test_a_command_that_never_ends_is_cut_off(port):
    fragment = (2**16 + 2).to_bytes(4, "big") + b"\1\1" + bytes(2**16)
    pdu = b"\4\0" + len(fragment).to_bytes(4, "big") + fragment
    with connect(port) as link:
        assert answer_to(link, request_pdu()) == 2
        with pytest.raises(ConnectionError):
            list(map(link.sendall, [pdu] * 1000))


def test_memory_that_runs_out_while_an_object_comes_is_ours_to_answer_for(site, port, monkeypatch):
    monkeypatch.setattr(caller, "SPARE_BYTES", 2**60)
    (large,) = series_of(new_study(), noise(1, 2000, 2000))
    with association(port) as link:
        assert [link.send_c_store(each).Status for each in (large, *images())] == [0xA703, 0]
    assert len(spooled(site)) == 1


def test_an_object_of_several_pdus_is_stored_whole(site, port):
    (large,) = series_of(new_study(), noise(1, 1700, 1700))
    with association(port) as link:
        assert link.send_c_store(large).Status == 0
    job_id = spooled(site)[0].parent.name
    content = site.spool.read(job_id, *site.spool.names(job_id))
    assert pydicom.dcmread(io.BytesIO(content)).PixelData == large.PixelData
