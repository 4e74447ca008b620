"""Finding cases by reference, accession number or code."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query
from pydantic import BaseModel, Field

from candidscan.pages.http.api.context import Call, Caller, Page, Paging, Window
from candidscan.service.vocabulary import Outcome

LONGEST = 200
router = APIRouter(tags=["cases"])
InUrl = Annotated[str, Query(max_length=LONGEST)]
InForm = Annotated[str, Form(max_length=LONGEST)]


class FoundOut(BaseModel):
    case_id: str | None = Field(description="Null for a received study that gave no case.")
    case_code: str | None
    created_at: datetime
    received: bool = Field(description="True if a PACS sent it, false if you uploaded it.")
    outcome: Outcome | None = Field(default=None, description="Of a received study, once known.")
    reasons: list[str] = Field(default=[], description="Why it, or some images, gave no answer.")
    delivered_at: datetime | None = None


@router.get("/cases")
def find_cases(
    call: Call, window: Paging, reference: InUrl = "", accession: InUrl = "", code: InUrl = ""
) -> Page[FoundOut]:
    """By one of the three, newest first: your own, and received ones that you may open.

    A proxy may log a URL. `POST /cases/search` keeps the number out of it.
    """
    return _find(call, window, reference=reference, accession=accession, code=code)


@router.post("/cases/search")
def search_cases(
    call: Call, window: Paging, reference: InForm = "", accession: InForm = "", code: InForm = ""
) -> Page[FoundOut]:
    """As `GET /cases`, with a form."""
    return _find(call, window, reference=reference, accession=accession, code=code)


def _find(call: Caller, window: Window, **asked: str) -> Page[FoundOut]:
    if sum(bool(typed.strip()) for typed in asked.values()) != 1:
        raise HTTPException(422, "Give one of reference, accession and code.")
    own = [
        FoundOut(case_id=row.id, case_code=row.code, created_at=row.created_at, received=False)
        for row in call.site.cases.numbered(call.user, **asked)
    ]
    received = [
        FoundOut.model_validate(vars(each) | {"created_at": each.received_at, "received": True})
        for each in call.site.finder.find(call.user, **asked)
    ]
    found = sorted([*own, *received], key=lambda each: each.created_at, reverse=True)
    return window.page(found[window.offset :][: window.limit], len(found))
