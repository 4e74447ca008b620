"""What each user last chose on the upload form, so that a reload does not take it back."""

from candidscan.review.accounts.visitor import Visitor
from candidscan.review.storage.database import Database
from candidscan.review.storage.tables import UploadPreference


class Preferences:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, visitor: Visitor) -> UploadPreference:
        """The defaults, for someone who has chosen nothing yet."""
        with self._database.session() as session:
            stored = session.get(UploadPreference, visitor.id)
        return stored or UploadPreference(owner_id=visitor.id)

    def change(self, visitor: Visitor, **changes: object) -> None:
        """Sets the fields named, and leaves the others as they are stored."""
        with self._database.writing(visitor.id) as session:
            stored = session.get(UploadPreference, visitor.id)
            session.add((stored or UploadPreference(owner_id=visitor.id)).sqlmodel_update(changes))
