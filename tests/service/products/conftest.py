import pytest

from candidscan.service.accounts.user import OPERATOR


@pytest.fixture
def site(clinic):
    clinic.site.products.register(OPERATOR, "acme", "acme  ai")
    return clinic.site
