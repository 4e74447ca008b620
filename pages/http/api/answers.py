"""An analysis as the API gives it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from candidscan.inference.exports.kinds import answer_fields
from candidscan.pages.http.api.context import Caller
from candidscan.service.storage.tables import StoredAnalysis


class AnalysisOut(BaseModel):
    id: str
    case_id: str
    case_code: str
    series: int = Field(description="Its place in the case, from 1.")
    created_at: datetime
    result: dict[str, Any] = Field(
        description="The fields that `candidscan analyze --json` prints."
    )


def analysis_out(call: Caller, stored: StoredAnalysis) -> AnalysisOut:
    return AnalysisOut(
        id=stored.id,
        case_id=stored.case_id,
        case_code=call.site.cases.code_of(stored),
        series=stored.position + 1,
        created_at=stored.created_at,
        result=answer_fields(stored.analysis),
    )
