"""What every route of the API is given: the site, the caller and the page asked for."""

from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, HTTPException, Query
from pydantic import BaseModel, Field
from starlette.requests import Request

from candidscan.pages.site import Site
from candidscan.service.accounts.user import User
from candidscan.service.storage.tables import StoredAnalysis

PREFIX = "/api/v1"
LARGEST_NUMBER = 2**31 - 1
Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    next_offset: int | None = Field(description="Null on the last page.")


@dataclass(frozen=True)
class Window:
    offset: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)] = 0
    limit: Annotated[int, Query(ge=1, le=200)] = 50

    def page(self, items: list[Item], total: int) -> Page[Item]:
        end = self.offset + self.limit
        return Page(items=items, total=total, next_offset=end if end < total else None)


@dataclass(frozen=True)
class Caller:
    site: Site
    user: User

    def analysis(self, analysis_id: str) -> StoredAnalysis:
        """Return an analysis that the user may see, or answer 404."""
        if stored := self.site.analyses.visible_to(self.user, analysis_id):
            return stored
        raise HTTPException(404, "Not found.")


def _caller(request: Request) -> Caller:
    return Caller(request.app.state.site, request.state.user)


Call = Annotated[Caller, Depends(_caller)]
Paging = Annotated[Window, Depends()]
