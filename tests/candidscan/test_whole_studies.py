"""`analyze --study`, its Python function and its routes, with whatever the real models answer."""

import nibabel
import pytest
from fastapi.testclient import TestClient

import candidscan
from candidscan.data.readers.files import InputFile
from candidscan.data.readers.reading import by_study, read_one, survey
from candidscan.experiments.benchmark.sample_uploads import study_upload
from candidscan.pages.http.api.app import api
from tests.builders import GUEST, dicom_files, noise, open_site, sample_png
from tests.command_line import json_lines, run
from tests.received import run_due_jobs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (t1c, flair, *_) = tmp_path_factory.mktemp("patient"), study_upload(6)
    for name, file in {"a.nii": t1c, "b_flair.nii": flair}.items():
        (folder / name).write_bytes(file.open().read())
    return folder


def test_files_are_grouped_by_dicom_study_or_by_folder_and_pictures_stand_alone():
    nifti = nibabel.Nifti1Image(noise(4, 4, 4), None).to_bytes()
    files = dict.fromkeys(("a/1.nii", "b/1.nii", "a/2.nii", "c/pt1.nii", "c/pt2.nii"), nifti)
    files |= dict.fromkeys(("a/1.png", "a/2.png"), sample_png())
    for name, patient in {"x": "one", "y": "two", "z": "one"}.items():
        files[f"{name}/IM"] = dicom_files(noise(1, 4, 4), PatientID=patient)["IM0"]
    studies = by_study(survey(InputFile.from_bytes(*each) for each in files.items()))
    assert sorted([part.files[0].name for part in parts] for parts in studies) == [
        *(["a/1.nii", "a/2.nii"], ["a/1.png"], ["a/2.png"], ["b/1.nii"]),
        *(["c/pt1.nii"], ["c/pt2.nii"], ["x/IM", "z/IM"], ["y/IM"]),
    ]


def test_the_command_and_the_function_give_one_answer_and_a_rerun_resumes(folder, tmp_path):
    options = ("--study", "--json", "--sequence-of", "a.nii=t1c", "--export", "mask")
    command = ("analyze", *sorted(folder.iterdir()), *options, "--out", tmp_path)
    (line,) = json_lines(run(*command))
    own = [(each["sequence"], each["sequence_basis"]) for each in line["series"]]
    assert (line["source"], own) == (str(folder), [("T1c", "user"), ("FLAIR", "name")])
    again = run(*command)
    assert (json_lines(again), again.exit_code, "FLAIR" in again.stderr) == ([line], 0, False)

    (study,) = candidscan.analyze_study(folder, sequence_of={"a.nii": "T1c"})
    assert study.to_dict() == line | {"mask": None}
    assert (nibabel.load(line["mask"]).get_fdata() == study.label_array).all()
    assert read_one(folder / "b_flair.nii").named_sequence is None


def test_a_sequence_for_no_file_or_of_no_kind_is_an_error(tmp_path):
    (picture := tmp_path / "a.png").write_bytes(sample_png())
    unmatched = run("analyze", picture, "--study", "--sequence-of", "b.png=T2")
    assert (unmatched.exit_code, "no series has this name" in unmatched.stderr) == (1, True)
    assert run("analyze", picture, "--sequence-of", "a.png=T3").exit_code == 2


def test_the_api_takes_a_sequence_for_each_file_and_a_correction(
    pipeline, folder, tmp_path, monkeypatch
):
    app = api(site := open_site(pipeline, tmp_path))
    monkeypatch.setattr(site.jobs, "live_workers", lambda: run_due_jobs(site) or ["test"])

    @app.middleware("http")
    def as_guest(request, call_next):
        request.state.user = GUEST
        return call_next(request)

    client = TestClient(app)
    files = [("files", (path.name, path.read_bytes())) for path in sorted(folder.iterdir())]
    first, _ = client.post("/analyses", files=files, data={"sequence_of": "a.nii=T2"}).json()[
        "analyses"
    ]
    path = f"/cases/{first['case_id']}/study"
    before = client.get(path).json()
    assert [each["sequence"] for each in before["series"]] == ["T2", "FLAIR"]
    assert before["volumes_ml"]["core"] is None

    corrected = client.patch(f"/analyses/{first['id']}", json={"sequence": "T1c"}).json()
    after = client.get(path).json()
    assert (after["analysis_ids"][0], after["core_series"]) == (corrected["id"], 0)
    assert client.get(f"{path}/export/json").json()["lesions"] == after["lesions"]
