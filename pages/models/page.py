"""The Models page's sections."""

from candidscan.pages.models.adding import show_adding
from candidscan.pages.models.comparing import COMPARE, show_comparison
from candidscan.pages.models.listing import show_models
from candidscan.pages.site import Site
from candidscan.pages.widgets.sections import show_sections
from candidscan.pages.widgets.user import user_with
from candidscan.service.vocabulary import Role

SECTIONS = {"All models": show_models, COMPARE: show_comparison, "Add one": show_adding}


def models_page(site: Site) -> None:
    admin = user_with(site, Role.ADMIN, "Only an admin can open this page.")
    if admin:
        show_sections(site, admin, SECTIONS)
