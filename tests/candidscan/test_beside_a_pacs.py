"""`candidscan receive` and its worker beside Orthanc and DCMTK, all as real processes."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from candidscan.experiments.benchmark.orthanc import free_port
from candidscan.review.records import RecordsWithReview
from candidscan.service.accounts.user import OPERATOR, PACS
from tests.builders import dicom_bytes, head_volume
from tests.command_line import run
from tests.destinations import storage_node
from tests.orthanc import filed_under, orthanc, upload  # noqa: F401
from tests.products import seg_of
from tests.received import (
    NO_WAIT,
    PLANTED,
    new_study,
    received_studies,
    series_of,
    spooled,
    wait_until,
)
from tests.system import TESTS

SLICES = 4
ESTABLISHED = "01"
ONCE = {"MR": SLICES, "SEG": 1, "SR": 1, "DOC": 1, "OT": 1}
NEVER_QUIET = ("--workers", "0", "--quiet-seconds", "3600")
# pynetdicom installs a program of the same name beside Python.
STORESCU = shutil.which("storescu", path=os.defpath)
XML2DSR = shutil.which("xml2dsr")


class Hospital:
    """A site, with the receiver and the PACS that its tests share."""

    def __init__(self, home, pipeline, pacs):
        self.home, self.pacs, self.port = home, pacs, free_port()
        self.environment = {"CANDIDSCAN_HOME": str(home), "CANDIDSCAN_DATABASE_URL": ""}
        url = f"sqlite:///{home}/candidscan.db"
        self.site = RecordsWithReview(pipeline, database_url=url, scan_folder=home / "scans")
        self.planted = list(PLANTED.values())

    @contextmanager
    def receiving(self, port, *options):
        """Orthanc knows it as a modality that is named by its port."""
        self.pacs.add_modality(str(port), "CANDIDSCAN", port)
        command = [sys.executable, "-m", "candidscan", "receive", "--port", str(port), *options]
        command += ["--allow", "ORTHANC", "--allow", "STORESCU"]
        log = self.home / f"receiver-{len(list(self.home.glob('*.log')))}.log"
        with log.open("w") as stream:
            environment = os.environ | self.environment
            process = subprocess.Popen(command, stdout=stream, stderr=stream, env=environment)
        try:
            wait_until(lambda: "Listening as" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.terminate()
            process.wait()

    def send_to(self, destination):
        with pytest.MonkeyPatch.context() as patch:
            for variable in self.environment.items():
                patch.setenv(*variable)
            assert run("send-to", destination).exit_code == 0

    def new_series(self):
        series = series_of(new_study(), head_volume(SLICES))
        self.planted += [each.value for each in series[0] if each.keyword.endswith("InstanceUID")]
        return series

    def kill_worker(self):
        tasks = Path(f"/proc/{self.receiver.pid}/task").glob("*/children")
        (child,) = (pid for task in tasks for pid in task.read_text().split())
        os.kill(int(child), signal.SIGKILL)

    def settled(self):
        """The latest study, once no job is left. It has one case, which holds every slice once."""
        wait_until(lambda: not self.site.jobs.open_of(PACS))
        study = received_studies(self.site)[-1]
        assert (study.outcome, self.site.jobs.troubled(OPERATOR)) == ("analysed", [])
        cases = self.site.cases.search(PACS, "", skip=0, count=99)
        assert len(cases) == len(received_studies(self.site))
        (stored,) = self.site.cases.get(PACS, study.case_id).series
        assert stored.analysis.facts.slices == SLICES
        return study

    def filed(self, study):
        return Counter(each.Modality for each in filed_under(self.pacs, study))

    def assert_no_identifier(self):
        """In the data folder, which also holds the logs."""
        wait_until(lambda: not spooled(self.site), 30)
        written = b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
        assert [value for value in self.planted if value.encode() in written] == []


@pytest.fixture(scope="module")
def running(tmp_path_factory, pipeline, orthanc):  # noqa: F811
    hospital = Hospital(tmp_path_factory.mktemp("site"), pipeline, orthanc)
    with hospital.receiving(hospital.port, "--quiet-seconds", "0.5") as hospital.receiver:
        yield hospital
    hospital.site.database.engine.dispose()


@pytest.fixture
def hospital(running):
    yield running
    running.site.policies.change(OPERATOR, send_to=None)
    running.assert_no_identifier()


@contextmanager
def in_mid_transfer(hospital, port, study):
    """Orthanc is connected and sending, and the receiver can acknowledge nothing in the block."""

    def is_connected():
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == ESTABLISHED for row in rows)

    wait_until(lambda: not is_connected())
    with hospital.site.database.writing():
        hospital.pacs.send(str(port), study, wait=False)
        wait_until(is_connected)
        yield


def test_by_default_a_study_is_analysed_and_nothing_comes_back(hospital):
    study = upload(hospital.pacs, hospital.new_series())
    hospital.pacs.send(str(hospital.port), study)
    assert (hospital.settled().delivered_at, hospital.filed(study)) == (None, {"MR": SLICES})


@pytest.mark.parametrize("way", ["dicom_url", "dicomweb_url"])
def test_results_are_filed_under_the_study_and_start_nothing_if_routed_back(hospital, way):
    hospital.send_to(getattr(hospital.pacs, way))
    study = upload(hospital.pacs, series := hospital.new_series())
    hospital.pacs.send(str(hospital.port), study)
    assert (hospital.settled().delivered_at is not None, hospital.filed(study)) == (True, ONCE)
    filed = filed_under(hospital.pacs, study)
    (seg,) = (each for each in filed if each.Modality == "SEG")
    referred = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert {each.ReferencedSOPInstanceUID for each in referred} == {
        each.SOPInstanceUID for each in series
    }

    before = hospital.site.jobs.counts(), len(received_studies(hospital.site))
    ours = zip(hospital.pacs.instances(study), filed, strict=True)
    hospital.pacs.send(str(hospital.port), *(name for name, each in ours if each.Modality != "MR"))
    assert (hospital.site.jobs.counts(), len(received_studies(hospital.site))) == before
    hospital.pacs.send(str(hospital.port), study)
    hospital.settled()
    assert hospital.filed(study) == ONCE


@pytest.mark.skipif(not STORESCU, reason="DCMTK is not installed")
def test_a_study_from_storescu_has_its_results_filed_in_orthanc(hospital, tmp_path):
    hospital.send_to(hospital.pacs.dicom_url)
    study = upload(hospital.pacs, series := hospital.new_series())
    for number, dataset in enumerate(series):
        (tmp_path / str(number)).write_bytes(dicom_bytes(dataset))
    node = ["-aec", "CANDIDSCAN", "127.0.0.1", str(hospital.port)]
    subprocess.run([STORESCU, "--scan-directories", *node, tmp_path], check=True)
    hospital.settled()
    assert hospital.filed(study) == ONCE


@pytest.mark.skipif(not XML2DSR, reason="DCMTK is not installed")
def test_a_products_seg_before_the_images_and_its_report_after_them_are_its_answers(
    hospital, tmp_path
):
    site, pacs, port = hospital.site, hospital.pacs, str(hospital.port)
    site.products.register(OPERATOR, "acme", "Acme AI", "Brain")
    hospital.send_to(pacs.dicom_url)
    series = hospital.new_series()
    mask = np.zeros((SLICES, *series[0].pixel_array.shape), bool)
    mask[1:3, 40:60, 70:80] = True
    study = upload(pacs, [seg := seg_of(series, mask)])
    pacs.send(port, study)
    pacs.send(port, upload(pacs, series))
    case_id = hospital.settled().case_id

    names = {"uid": seg.SOPInstanceUID[:50] + "1", **{e.keyword: e.value for e in series[0]}}
    (tmp_path / "xml").write_text((TESTS / "dcmtk_report.xml").read_text().format(**names))
    subprocess.run([XML2DSR, tmp_path / "xml", tmp_path / "dcm"], check=True)
    pacs.upload((tmp_path / "dcm").read_bytes())
    pacs.send(port, study)
    hospital.settled()
    served, outlined, reported = site.results.of_case(case_id, with_shadows=True)
    assert (outlined.model, outlined.answer.volumes_ml.whole) == ("acme 2.1", 2.0)
    assert (reported.model, reported.answer.volumes_ml.whole) == (
        "acme 3.0",
        pytest.approx(1.2345, abs=1e-3),
    )
    assert np.array_equal(site.results.outline_on(outlined, *site.results.series_of(served)), mask)
    assert hospital.filed(study) == ONCE | {"SEG": 2, "SR": 2}


def test_a_killed_receiver_loses_nothing_that_it_acknowledged(hospital):
    hospital.send_to(hospital.pacs.dicom_url)
    study, port = upload(hospital.pacs, hospital.new_series()), free_port()
    first, second, *rest = hospital.pacs.instances(study)
    with hospital.receiving(port, *NEVER_QUIET) as receiver:
        hospital.pacs.send(str(port), first, second)
        with in_mid_transfer(hospital, port, rest[0]):
            receiver.kill()
            receiver.wait()
    with hospital.receiving(port, "--workers", "0", "--quiet-seconds", "0.5"):
        hospital.pacs.send(str(port), *rest)
        hospital.settled()
    assert hospital.filed(study) == ONCE


def test_orthanc_killed_as_it_sends_and_again_before_delivery_gets_its_results_once(hospital):
    hospital.send_to(hospital.pacs.dicom_url)
    study, port, pacs = upload(hospital.pacs, hospital.new_series()), free_port(), hospital.pacs
    with hospital.receiving(port, *NEVER_QUIET):
        pacs.send(str(port), *pacs.instances(study)[:2])
        with in_mid_transfer(hospital, port, study):
            pacs.kill()
        pacs.start()
        pacs.send(str(port), study)
    pacs.kill()
    try:
        hospital.site.inbox.transfer_ended([received_studies(hospital.site)[-1].id], NO_WAIT)
        (waiting,) = wait_until(lambda: hospital.site.jobs.troubled(OPERATOR))
        assert "cannot be reached" in waiting.problem
    finally:
        pacs.start()
    hospital.settled()
    assert hospital.filed(study) == ONCE


def test_a_worker_killed_in_the_analysis_and_again_in_the_delivery_doubles_nothing(hospital):
    site, study = hospital.site, upload(hospital.pacs, hospital.new_series())

    def killed_in_the_analysis():
        with site.database.writing():  # so that it cannot finish meanwhile
            if running := [job for job in site.jobs.open_of(PACS) if job.state == "running"]:
                hospital.kill_worker()
        return running

    def store_in_orthanc(event):
        hospital.pacs.upload(event.encoded_dataset())
        if len(relay.seen) == 2:
            hospital.kill_worker()
        return 0

    with storage_node() as relay:
        relay.answer = store_in_orthanc
        hospital.send_to(relay.url)
        hospital.pacs.send(str(hospital.port), study)
        (interrupted,) = wait_until(killed_in_the_analysis)
        hospital.settled()
    assert (interrupted.kind, site.jobs.get(PACS, interrupted.id).crashes) == ("study", 1)
    assert [each.Modality for each in relay.seen] == ["SEG", "SR", "SR", "DOC", "OT"]
    assert hospital.filed(study) == ONCE
