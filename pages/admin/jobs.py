from candidscan.pages.site import Site
from candidscan.review.accounts.visitor import Visitor


def show_jobs(site: Site, admin: Visitor) -> None:
    raise NotImplementedError
