"""The Admin page's sections."""

from candidscan.pages.admin.concordance import show_concordance
from candidscan.pages.admin.drift import show_drift
from candidscan.pages.admin.field import show_field
from candidscan.pages.admin.governance import show_governance
from candidscan.pages.admin.jobs import show_jobs
from candidscan.pages.admin.log import show_log
from candidscan.pages.admin.overview import show_overview
from candidscan.pages.admin.patterns import show_patterns
from candidscan.pages.admin.people import show_people
from candidscan.pages.admin.settings import show_settings
from candidscan.pages.site import Site
from candidscan.pages.widgets.sections import show_sections
from candidscan.pages.widgets.user import user_with
from candidscan.service.vocabulary import Role

SECTIONS = {
    "Overview": show_overview,
    "Patterns": show_patterns,
    "Field accuracy": show_field,
    "Drift": show_drift,
    "Concordance": show_concordance,
    "Governance": show_governance,
    "Jobs": show_jobs,
    "People": show_people,
    "Audit log": show_log,
    "Settings": show_settings,
}


def admin_page(site: Site) -> None:
    admin = user_with(site, Role.ADMIN, "Only an admin can open this page.")
    if admin:
        show_sections(site, admin, SECTIONS)
