import nibabel
import numpy as np

from candidscan.bench.datasets.checks.duplicates import find_duplicates
from candidscan.bench.datasets.splits import read_sources
from candidscan.experiments.datasets.duplicates import CHANGES
from tests.command_line import run
from tests.tables import read_csv, save, texture, write_csv


def test_changed_slices_and_volumes_are_found_across_manifests(tmp_path):
    rng, volume = np.random.default_rng(0), np.stack([texture(50 + n) for n in range(6)], axis=-1)
    pictures = {f"original {n}": texture(n) for n in range(8)} | {"blank": np.zeros((9, 9))}
    copies = {name: change(texture(n), rng) for n, (name, change) in enumerate(CHANGES.items())}
    copies |= {"slice": volume[:, :, 2].T, "blank too": np.zeros((9, 9))}
    volumes = {"volume": volume, "part": 4 * volume[10:, ::-1, 3:].astype(np.int16) - 1000}
    for name, voxels in volumes.items():
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([1, 1, 5, 1])), tmp_path / f"{name}.nii")
    first, second = (
        [{"case_id": name, "image": save(tmp_path / f"{name}.png", each[name])} for name in each]
        for each in (pictures, copies)
    )
    first += [{"case_id": name, "image": f"{name}.nii"} for name in (*volumes, "gone")]
    manifests = write_csv(tmp_path / "a.csv", first), write_csv(tmp_path / "b.csv", second)
    result = run("audit", "duplicates", *manifests, "--out", tmp_path / "pairs.csv")
    assert {(row["case_a"], row["case_b"]) for row in read_csv(tmp_path / "pairs.csv")} == {
        *((f"original {n}", name) for n, name in enumerate(CHANGES)),
        ("volume", "part"),
        ("volume", "slice"),
    }
    assert (result.exit_code, "gone.nii: cannot be opened" in result.stderr) == (1, True)


def test_reposted_copies_are_found_and_strangers_are_not_joined(corpus):
    cheng, reposted = (read_sources(corpus, [name]) for name in ("cheng", "reposted"))
    known = {
        (case.text("note").removeprefix("copy of "), case.case_id)
        for case in reposted[:80]
        if case.text("note").startswith("copy of ")
    }
    originals = [case for case in cheng if case.case_id in dict(known)]
    pairs, _ = find_duplicates(originals + reposted[:80] + read_sources(corpus, ["ixi"])[::12])
    assert (
        len(known & {(p.first.case_id, p.second.case_id) for p in pairs}) >= 0.95 * len(known) > 20
    )
    named = [pair for pair in pairs if pair.second.dataset != "reposted"]
    assert all(pair.first.patient_id == pair.second.patient_id for pair in named)
