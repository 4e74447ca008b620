"""A report as the two files that are passed around."""

import json
from typing import Literal

from candidscan.review.governance.report import GovernanceReport

Format = Literal["pdf", "json"]
MEDIA_TYPES: dict[Format, str] = {"pdf": "application/pdf", "json": "application/json"}


def report_file(report: GovernanceReport, kind: Format) -> tuple[str, bytes]:
    """Its dated name, and its content."""
    name = f"{report.file_stem}.{kind}"
    if kind == "json":
        return name, json.dumps(report.as_json(), indent=2).encode() + b"\n"
    from candidscan.review.governance.layout.pdf import governance_pdf  # slow to import

    return name, governance_pdf(report)
