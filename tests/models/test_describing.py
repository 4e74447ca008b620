"""What `models describe` may state as read from a file, and what it must leave open."""

import json

import numpy as np
import onnx
import pytest
import yaml

from candidscan.bench.running.describing import describe, misfits
from candidscan.models.description import Description

NAMES = {"names": "{0: 'glioma', 1: 'cyst'}", "stride": "32"}
OPEN = {"sequences": "T1c", "test_tier": "external", "test_data": "ours"}


def network(folder, takes, gives, metadata=None):
    """Write a network that gives the same scores, in the shape `gives`, to every input."""
    text = f"net (float{takes} x) => (float{gives} y) {{ y = Identity (scores) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
    scores = np.full(gives, 0.25, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(scores, "scores"))
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


@pytest.mark.parametrize(
    ("takes", "gives", "metadata", "stated"),
    [
        ([1, 3, 32, 48], [1, 1, 7], NAMES, ("detector", "yolov5", "letterbox")),
        ([1, 3, 32, 48], [1, 6, 90], NAMES, ("detector", "yolov8", "letterbox")),
        ([1, 3, 32, 48], [1, 5, 1], None, ("detector", "yolov8", None)),
        ([1, 3, 32, 48], [1, 90, 6], None, ("detector", None, None)),
        ([1, 3, 32, 32], [1, 2], NAMES, ("classifier", None, None)),
        ([1, 3, 32, 32], [1, 20, 1, 1], None, ("classifier", None, None)),
        ([1, 1, 16, 16, 16], [1, 2], None, ("classifier", None, "stretch")),
        ([1, 1, 16, 16, 16], [1, 2, 16, 16, 16], None, ("segmenter", None, None)),
    ],
)
def test_it_states_only_what_the_file_tells(tmp_path, takes, gives, metadata, stated):
    draft = describe(network(tmp_path, takes, gives, metadata))
    assert tuple(map(yaml.safe_load(draft).get, ("kind", "layout", "framing"))) == stated
    assert ("# layout: corners" in draft) == (stated[:2] == ("detector", None))


def test_nnunets_plans_give_the_axes_and_no_guess_between_two_resolutions(tmp_path):
    common = {"normalization_schemes": ["ZScoreNormalization"], "use_mask_for_norm": [True]}
    configurations = {
        "2d": common | {"patch_size": [32, 48], "spacing": [0.5, 0.5]},
        "3d_lowres": common | {"patch_size": [8, 32, 48], "spacing": [3, 2, 2]},
        "3d_fullres": common | {"patch_size": [8, 32, 48], "spacing": [3, 0.5, 0.5]},
    }
    plans = {"configurations": configurations, "transpose_forward": [2, 0, 1]}
    dataset = {"channel_names": {0: "FLAIR"}, "labels": {"background": 0, "tumor": 1}}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    (tmp_path / "plans.json").write_text(json.dumps(plans))
    draft = describe(network(tmp_path, [1, 1, 8, 32, 48], [1, 2, 8, 32, 48]))
    assert "# axes: LSP\n" in draft
    assert "# spacing_mm: [3, 0.5, 0.5]\n" in draft

    plans["image_reader_writer"] = "NibabelIOWithReorient"
    (tmp_path / "plans.json").write_text(json.dumps(plans))
    path = network(tmp_path, [1, 1, 32, 48], [1, 2, 32, 48])
    fields = OPEN | yaml.safe_load(describe(path))
    assert (fields["axes"], fields["spacing_mm"]) == ("SA", [0.5, 0.5])
    assert misfits(path, Description(**fields), print) == ""
    # With three letters, a 2D network would be given sagittal slices.
    assert "needs 2 letters" in misfits(path, Description(**fields | {"axes": "RAS"}), print)
