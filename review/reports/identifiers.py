"""Spotting what may identify a patient in a comment. A name without a cue goes unnoticed."""

import re

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
NAME = r"[A-ZÀ-Þ][^\W\d_]+(?:[-'’][^\W\d_]+)?"  # noqa: RUF001
KINDS = {
    "an email address": r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "a date": (
        r"\b(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4})\b"
        rf"|(?i:\b\d{{1,2}}(?:st|nd|rd|th)?[ .-]*{MONTH}\b[ .,-]*(?:\d{{2,4}})?"
        rf"|\b{MONTH}\.? \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}})"
    ),
    "an ID or phone number": (
        r"(?i:\b(?:mrn|nhs|ssn|acc|accession|id|dob)\b[ .:#]*(?:no\.?|number)? ?[\w/-]*\d[\w/-]*)"
        r"|\b[A-Za-z]{0,4}\d{6,}\b|\(?\b\d{3,5}\)?[ -]\d{2,4}[ -]\d{4}\b"
    ),
    "a name": (
        rf"\b(?:Mrs?|Ms|Miss|Dr|Prof|(?i:patient|pt|name))\b[.:]? {NAME}(?:,? {NAME})?"
        r"|\b[A-Za-z]+\^[A-Za-z^]+"
    ),
}
REDACTED = "[redacted]"


def identifiers_in(text: str) -> list[str]:
    return [kind for kind, pattern in KINDS.items() if re.search(pattern, text)]


def redacted(text: str) -> str:
    for pattern in KINDS.values():
        text = re.sub(pattern, REDACTED, text)
    return text
