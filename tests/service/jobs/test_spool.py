from concurrent.futures import ThreadPoolExecutor

import pyrage
import pytest

from candidscan.service.errors import ServerError
from candidscan.service.jobs.spool import Spool
from candidscan.service.storage.encryption import Key

CONTENT = b"Zebulon^Quixote " * 10_000


def test_without_a_key_it_is_encrypted_with_one_that_all_processes_share(tmp_path):
    def write(job_id):
        Spool(tmp_path / "spool", None).write(job_id, "0", CONTENT)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, "abcdefgh"))
    key_file = tmp_path / "site.key"
    identity = pyrage.x25519.Identity.from_str(key_file.read_text().strip())
    files = [path.read_bytes() for path in tmp_path.glob("spool/*/*")]
    assert [pyrage.decrypt(each, [identity]) for each in files] == [CONTENT] * 8
    assert {path.name for path in tmp_path.iterdir()} == {"site.key", "spool"}
    assert key_file.stat().st_mode & 0o077 == 0


def test_what_waits_when_a_key_is_set_is_still_read(tmp_path):
    Spool(tmp_path / "spool", None).write("job", "before", CONTENT)
    keyed = Spool(tmp_path / "spool", Key.generate())
    keyed.write("job", "after", b"")
    assert [keyed.read("job", name) for name in keyed.names("job")] == [b"", CONTENT]


@pytest.mark.parametrize("pattern", ["site.key", "spool/job/*"])
def test_a_damaged_file_or_key_is_the_servers_fault(tmp_path, pattern):
    (spool := Spool(tmp_path / "spool", None)).write("job", "0", CONTENT)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ServerError, match="key"):
        spool.read("job", "0")
