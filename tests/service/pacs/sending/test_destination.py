import pytest
from hypothesis import given
from hypothesis import strategies as st

from candidscan.service.errors import SiteError
from candidscan.service.pacs.sending.destination import AE_TITLE, Destination
from candidscan.service.pacs.sending.settings import SendSettings


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" DICOM://Pacs_1@PACS.example/ ", "dicom://Pacs_1@pacs.example:104"),
        ("dicom-tls://MY PACS@[::1]", "dicom-tls://MY%20PACS@[::1]:2762"),
        ("https://pacs.example:443/dicom-web/studies/", "https://pacs.example/dicom-web"),
        ("http://localhost:8042/a b", "http://localhost:8042/a%20b"),
    ],
)
def test_a_destination_is_read_as_it_is_typed(typed, stored):
    assert str(Destination.parse(typed)) == str(Destination.parse(stored)) == stored


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("pacs.example:104", "A destination is dicom"),
        ("dicom://PACS@pacs.example:99999", "A destination is dicom"),
        ("dicom://PACS@pacs..example", "A destination is dicom"),
        ("dicom://pacs.example:104", "AE title"),
        ("dicom://SEVENTEEN_LETTERS@pacs.example", "AE title"),
        ("https://me:hunter2@pacs.example", "CANDIDSCAN_SEND_TOKEN"),
        ("https://pacs.example/web?key=hunter2", "CANDIDSCAN_SEND_TOKEN"),
    ],
)
def test_a_bad_destination_is_refused_without_repeating_it(typed, cause):
    with pytest.raises(SiteError, match=cause) as refused:
        Destination.parse(typed)
    assert "hunter2" not in str(refused.value)


@given(st.from_regex(AE_TITLE, fullmatch=True), st.integers(1, 65535))
def test_every_ae_title_survives_being_stored(title, port):
    destination = Destination("dicom", "pacs.example", port, title)
    assert Destination.parse(str(destination)) == destination


@pytest.mark.parametrize(
    ("name", "value"), [("OBJECTS", "seg"), ("OBJECTS", "pdf,kos"), ("TOKEN", "Bearer hunter2")]
)
def test_a_bad_variable_is_named_without_its_value(name, value, monkeypatch):
    monkeypatch.setenv(f"CANDIDSCAN_SEND_{name}", value)
    with pytest.raises(SiteError, match=f"CANDIDSCAN_SEND_{name}: It ") as refused:
        SendSettings.read()
    assert "hunter2" not in str(refused.value)
