"""What each user last chose on the upload form, so that a reload does not take it back."""

from candidscan.service.accounts.user import User
from candidscan.service.storage.database import Database
from candidscan.service.storage.tables import UploadPreference


class Preferences:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, user: User) -> UploadPreference:
        """The defaults, for someone who has chosen nothing yet."""
        with self._database.session() as session:
            stored = session.get(UploadPreference, user.id)
        return stored or UploadPreference(owner_id=user.id)

    def change(self, user: User, **changes: object) -> None:
        """Sets the fields named, and leaves the others as they are stored."""
        with self._database.writing(user.id) as session:
            stored = session.get(UploadPreference, user.id)
            session.add((stored or UploadPreference(owner_id=user.id)).sqlmodel_update(changes))
