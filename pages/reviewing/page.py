"""The Review page's sections."""

from candidscan.pages.reviewing.blind import show_blind_reads, show_disagreements
from candidscan.pages.reviewing.queue import show_queue
from candidscan.pages.site import Site
from candidscan.pages.widgets.sections import show_sections
from candidscan.pages.widgets.user import user_with
from candidscan.service.vocabulary import Role

SECTIONS = {
    "Reports": show_queue,
    "Blind reads": show_blind_reads,
    "Disagreements": show_disagreements,
}


def review_page(site: Site) -> None:
    reviewer = user_with(site, Role.REVIEWER, "Only a reviewer or an admin can review.")
    if reviewer:
        show_sections(site, reviewer, SECTIONS)
