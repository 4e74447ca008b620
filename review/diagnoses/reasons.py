"""Why a row of a table of diagnoses was left out."""

from enum import Enum


class Reason(Enum):
    """The names, in lower case, are keys of `review truth --json`, so they stay."""

    NO_KEY = "It has no accession number or reference"
    MANGLED = "A spreadsheet has damaged its number. Export that column again, as text"
    UNMATCHED = "No case that was given for review has this accession number or reference"
    SEVERAL = "It fits more than one case"
    SKIPPED = "Its study was skipped, or failed"
    WAITING = "Its study has not been analysed yet. Import the table again later"
    BLANK = "It has no diagnosis and no report"
    NO_DIAGNOSIS = "It names no diagnosis that the rules know"
    UNCERTAIN = "Its wording is uncertain"
    HISTORY = "It speaks only of an earlier disease, or of the reason for the scan"
    AMENDED = "The report has an addendum or a correction"
    TOO_LONG = "The report, or a sentence of it, is too long"
    OTHER_PATIENT = "The report's age or sex is not that of the study"
    CONFLICTING = "Another row says something else about the same case"
    OUTRANKED = "The case has a stated diagnosis, which a report's text does not replace"
