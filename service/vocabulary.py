"""The words of a site. Their values are stored and appear in the API, so they stay."""

from enum import StrEnum


class Role(StrEnum):
    """Each may do all that the one before it may."""

    GUEST = "guest"
    CLINICIAN = "clinician"
    REVIEWER = "reviewer"
    ADMIN = "admin"


class TokenScope(StrEnum):
    """What an API token may do, within its account's role."""

    FULL = "full"
    READ = "read"
    """Read and search, and change nothing."""
    STORE = "store"
    """Send by STOW-RS, and nothing else."""


class Consent(StrEnum):
    """What a case may be kept for."""

    BRIEF = "brief"
    PRIVATE = "private"
    REVIEW = "review"
    TRAINING = "training"


class ReportKind(StrEnum):
    MISSED_TUMOUR = "missed tumour"
    NORMAL_MARKED = "normal tissue marked"
    WRONG_TYPE = "wrong type"
    POOR_OUTLINE = "poor outline"
    WRONGLY_REFUSED = "wrongly refused"
    OTHER = "other"


class OutlineSource(StrEnum):
    """How a version of an outline was made."""

    EDITOR = "editor"
    FILE = "file"
    COMBINED = "combined"
    LOOPS = "loops"
    """From the loops in a report's marks."""


class ReportStatus(StrEnum):
    OPEN = "open"
    SECOND_READ = "second read"
    DISPUTED = "disputed"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"


class Priority(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


class Basis(StrEnum):
    OWN_READ = "own read"
    FOLLOW_UP = "follow-up"
    PATHOLOGY = "pathology"


class ReadPurpose(StrEnum):
    AUDIT = "audit"
    FIRST = "first"
    """By the reviewer of a report, who has seen the model's answer. The others are blind."""
    SECOND = "second"
    DISAGREEMENT = "disagreement"
    """Of a study on which models disagree. Those are no random sample, so it is in no rate."""


class ReviewKind(StrEnum):
    """What the figures take a study's truth from."""

    REPORT = "report"
    WITHDRAWN = "withdrawn"
    READ = "read"


class Factor(StrEnum):
    """The traits of a result by which failures are grouped."""

    SEQUENCE = "sequence"
    PLANE = "plane"
    VENDOR = "vendor"
    FILE_KIND = "file_kind"
    LESION_SIZE = "lesion_size"
    VERDICT = "verdict"
    MODEL = "model"
    CLUSTER = "cluster"


class SetPart(StrEnum):
    TRAIN = "train"
    REGRESSION = "regression"


class Reporters(StrEnum):
    """How a replay's simulated users choose what to report."""

    EVEN = "even"
    BIASED = "biased"


class JobKind(StrEnum):
    UPLOAD = "upload"
    UPDATE = "update"
    """Of a stored case's result: after a correction, by newer models, or after an upgrade."""
    COMPARISON = "comparison"
    STUDY = "study"
    DELIVERY = "delivery"
    SHADOW = "shadow"
    """One shadow model's answer about one new result."""
    STORED_CASES = "stored cases"
    """One model's answers about all the stored cases that were given for review."""
    NEW_MODEL = "new model"
    PRODUCT = "product"
    """Reading the objects that outside products sent about a received study."""


class JobState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    REFUSED = "refused"
    """For a fault of the input."""
    FAILED = "failed"
    """For a fault of the server."""
    SET_ASIDE = "set aside"
    CANCELLED = "cancelled"


class QueueName(StrEnum):
    """The queues in which jobs wait. Users' jobs go to the first three, by size."""

    SMALL = "small"
    LARGE = "large"
    HUGE = "huge"
    STUDIES = "studies"
    DELIVERIES = "deliveries"
    BACKGROUND = "background"
    """The work of models that do not serve. It gives way to all other work."""
    SUSPECTS = "suspects"
    """Jobs that were running when a worker crashed. A worker takes one at a time."""


class Channel(StrEnum):
    """How a study came in."""

    C_STORE = "C-STORE"
    STOW = "STOW-RS"
    WADO = "WADO-RS"
    FOLDER = "folder"


class Outcome(StrEnum):
    """What became of a received study."""

    ANALYSED = "analysed"
    REFUSED = "refused"
    """It was analysed, and the gate let no series through."""
    SKIPPED = "skipped"
    FAILED = "failed"


class Source(StrEnum):
    """How an imported diagnosis was obtained."""

    STATED = "stated"
    """A table named it."""
    EXTRACTED = "extracted"
    """Rules read it from a report's text."""


ACCOUNT_ROLES = (Role.CLINICIAN, Role.REVIEWER, Role.ADMIN)
REVIEWABLE = (Consent.REVIEW, Consent.TRAINING)
DECIDED = (ReportStatus.CONFIRMED, ReportStatus.DISMISSED)
UNKNOWN = "unknown"
OPEN_JOB = (JobState.WAITING, JobState.RUNNING)
