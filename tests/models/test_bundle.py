import json
import shutil

from candidscan.inference.installed import Installed
from candidscan.inference.pipeline import Pipeline
from candidscan.models.bundle import CARD_FILE, SHIPPED, TUMOUR, WEIGHTS_FILE, Bundle
from candidscan.models.registry import Registry
from tests.builders import sample_scan

FIRST_CARD_FIELDS = (
    *("format_version", "name", "title", "weights_sha256", "input_px", "intended_use", "method"),
    *("limits", "sources", "terms", "measured_with"),
)


def test_a_promoted_bundle_with_a_card_of_the_first_release_still_serves(tmp_path):
    registry, shipped = Registry(tmp_path), SHIPPED / TUMOUR
    card = json.loads((shipped / CARD_FILE).read_bytes())
    first = {name: card[name] for name in FIRST_CARD_FIELDS} | {"thresholds": {"mark_from": 0.85}}
    (folder := tmp_path / "promoted" / "0001-tumour").mkdir(parents=True)
    shutil.copy(shipped / WEIGHTS_FILE, folder)
    (folder / CARD_FILE).write_text(json.dumps(first))

    result = Pipeline(promoted=Installed(registry).promoted).analyze(sample_scan())
    thresholds = result.cards[-1].thresholds
    assert thresholds["mark_alone_from"] == thresholds["mark_strongest_from"] == 0.85
    assert thresholds["other_kind_from"] > 1
    assert (result.analysis.finding is not None, result.analysis.error_risk) == (True, None)


def test_the_upgrade_keeps_the_thresholds_that_a_card_states():
    written = json.loads((SHIPPED / TUMOUR / CARD_FILE).read_bytes())
    assert Bundle.open(SHIPPED / TUMOUR).card.thresholds.items() >= written["thresholds"].items()
