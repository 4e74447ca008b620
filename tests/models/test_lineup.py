"""Which model serves. No network is run, so the bundles' weights are any bytes."""

import shutil

import pytest

from candidscan.models.bundle import SHIPPED, TUMOUR, WEIGHTS_FILE, Bundle, weights_hash, write_card
from candidscan.models.description import Description
from candidscan.service.accounts.user import OPERATOR, User
from candidscan.service.errors import SiteError
from candidscan.service.storage.audit_log import AuditLog
from candidscan.service.vocabulary import Role
from candidscan.settings import Settings
from tests.command_line import json_lines, run

SHIPPED_CARD = Bundle.open(SHIPPED / TUMOUR).card
DESCRIBED = {"kind": "segmenter", "labels": "tumour", "test_tier": "external", "test_data": "none"}


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("CANDIDSCAN_HOME", str(tmp_path / "home"))
    return Settings().models()


def bundle(folder, name, *sequences, weights=None, **described):
    folder.mkdir(parents=True)
    (folder / WEIGHTS_FILE).write_text(weights or str(folder))
    fields = DESCRIBED | described | {"name": name, "sequences": sequences}
    description = Description.model_validate(fields) if sequences else None
    own = {"name": name, "weights_sha256": weights_hash(folder), "description": description}
    write_card(folder, SHIPPED_CARD.model_copy(update=own | {"metrics": ()}))
    return Bundle.open(folder)


def states(sequence):
    rows = json_lines(run("models", "list", "--json"))
    return {row["name"]: row["state"] for row in rows if row["sequence"] == sequence}


def test_a_new_model_serves_only_what_no_model_covers_until_it_is_promoted(models, tmp_path):
    said = models.take_in(OPERATOR, bundle(tmp_path / "a", "both", "FLAIR", "DWI"))
    assert said.endswith("now serves DWI, and runs in shadow on FLAIR.")
    models.take_in(OPERATOR, bundle(tmp_path / "b", "later", "DWI"))
    assert states("DWI") == {"both": "serving", "later": "shadow"}
    assert "No model has been promoted" in run("models", "rollback").stderr

    assert [run("models", "promote", name).exit_code for name in ("Both", "later")] == [0, 0]
    assert states("FLAIR") == {"both": "serving", "tumour": "retired"}
    assert states("DWI") == {"both": "retired", "later": "serving"}
    assert run("models", "promote", "tumour").exit_code == 0
    assert states("FLAIR") == {"both": "retired", "tumour": "serving"}

    assert [run("models", "rollback").exit_code for _ in range(4)] == [0, 0, 0, 1]
    assert states("FLAIR") == {"both": "retired", "tumour": "serving"}
    assert states("DWI") == {"both": "serving", "later": "shadow"}
    assert "No model serves DWI" in run("models", "remove", "both").stderr
    assert states("DWI") == {None: None, "later": "shadow"}
    actions = AuditLog(Settings().open_database()).search(OPERATOR, "later").action
    assert actions.tolist() == ["rolled back", "promoted", "added a model"]


def test_a_model_of_several_sequences_serves_all_of_them_or_none(models, tmp_path):
    together = {"together": True, "framing": "stretch"}
    models.take_in(OPERATOR, bundle(tmp_path / "a", "pair", "FLAIR", "DWI", **together))
    assert states("DWI") == {None: None, "pair": "shadow"}
    models.take_in(OPERATOR, bundle(tmp_path / "b", "all", "T1c", "T1", "T2", "FLAIR", **together))
    assert "answers only the scans that do not fit" in models.promote(OPERATOR, "all")
    models.take_in(OPERATOR, bundle(tmp_path / "c", "one", "T2"))
    models.promote(OPERATOR, "one")
    assert states("T1") == {"all": "retired", "tumour": "serving"}
    models.roll_back(OPERATOR)
    assert states("T2") == {"all": "serving", "one": "shadow", "tumour": "retired"}


def test_what_served_before_models_had_states_serves_on(models):
    home = models.registry.folder
    bundle(home / "0001-old", "old", "FLAIR", "T2")
    bundle(home / "0002-new", "new", "FLAIR")
    first, second = (bundle(home / "promoted" / f"000{n}-tumour", TUMOUR) for n in (1, 2))

    def serving():
        return {s: each.folder.name for s, each in models.registry.lineup().serving.items()}

    added = {"T2": "0001-old", "FLAIR": "0002-new"}
    assert serving() == added | dict.fromkeys(("T1c", "T1"), second.folder.name)
    models.roll_back(OPERATOR)
    assert serving() == added | dict.fromkeys(("T1c", "T1"), first.folder.name)
    assert not any(each.shadows for each in models.all(OPERATOR))


def test_a_fine_tuned_candidate_runs_in_shadow_and_is_promoted_by_its_hash(models, tmp_path):
    card = bundle(tmp_path / "out" / TUMOUR, TUMOUR).card
    assert "runs in shadow on T1c" in run("models", "shadow", tmp_path / "out").stderr
    assert run("models", "promote", card.weights_sha256[:8]).exit_code == 0
    assert models.registry.lineup().tumour.card == card
    assert "runs in shadow" in run("models", "shadow", SHIPPED_CARD.short_name).stderr
    assert run("models", "remove", "tumour").exit_code == 0
    assert "cannot be removed" in run("models", "remove", "tumour").stderr
    assert states("T1") == {"tumour": "serving"}


def test_two_models_that_results_could_not_tell_apart_are_never_both_there(models, tmp_path):
    def add(folder, sequence, **described):
        own = bundle(tmp_path / folder, sequence.lower(), sequence, weights="same", **described)
        return models.take_in(OPERATOR, own)

    add("a", "T2"), add("b", "T2", threshold=0.7), add("c", "DWI"), add("d", "DWI")
    with pytest.raises(SiteError, match="give this one another name"):
        add("e", "DWI", threshold=0.7)
    own = [each for each in models.all(OPERATOR) if not each.is_shipped]
    found = [(each.name, each.state, each.card.description.threshold) for each in own]
    assert found == [("dwi", "serving", 0.5), ("t2", "shadow", 0.7)]


def test_a_model_whose_record_is_unreadable_or_missing_its_weights_never_serves(models, tmp_path):
    for name in ("cut", "lost"):
        models.take_in(OPERATOR, bundle(tmp_path / name, name, "T2"))
        models.promote(OPERATOR, name)
    cut, lost = models.registry.entries()
    (cut / "state.json").write_text("{")
    shutil.move(lost / WEIGHTS_FILE, tmp_path)
    assert states("T2") == {"cut": "retired", "tumour": "serving"}
    assert "0002-lost is set aside: its files" in run("models", "list").stdout
    assert "Restore" in run("models", "resume", "lost").stderr
    with pytest.raises(PermissionError):
        models.remove(User("someone", Role.REVIEWER), "cut")
