from candidscan.pages.site import Site
from candidscan.review.accounts.visitor import Visitor


def show_concordance(site: Site, admin: Visitor) -> None:
    raise NotImplementedError
