import json
import os
import subprocess
import sys
import zipfile

from candidscan import APP_FOLDER
from candidscan.models.bundle import FLOATS_FILE, TUMOUR
from tests.builders import sample_png
from tests.server import serve


def test_the_wheel_analyses_and_serves_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, APP_FOLDER], check=True, capture_output=True)
    installed = tmp_path / "installed"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == [
        "candidscan"
    ]

    # `finetune` goes on from the shipped model's floats. No other weights for training belong here.
    floats = installed / "candidscan/models/shipped" / TUMOUR / FLOATS_FILE
    assert list(installed.rglob("*.safetensors")) == [floats]

    (tmp_path / "sample.png").write_bytes(sample_png())
    path = {"PYTHONPATH": str(installed)}

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | path, text=True)

    assert python("-c", "import candidscan.models as m; print(m.__file__)").startswith(
        str(installed)
    )
    assert (
        json.loads(python("-m", "candidscan", "analyze", "sample.png", "--json"))["label"] == "none"
    )
    with serve(tmp_path / "home", cwd=tmp_path, **path) as server:
        assert b"Sign in to CandidScan" in server.ask("/login").body
        for name in ("splits.csv", "transfer_cases.csv.gz", "candidscan-evidence.zip"):
            assert server.ask(f"/evidence/{name}").status == 200
    assert (installed / "candidscan/_app/.streamlit/config.toml").is_file()
