"""The user on whose behalf something is done: an account, a guest, or a part of the site."""

from dataclasses import dataclass

from candidscan.service.vocabulary import Role, TokenScope


@dataclass(frozen=True)
class User:
    id: str
    role: Role
    name: str = ""
    guest_id: str | None = None
    """Set for someone signed in whose browser also uploaded as a guest."""
    scope: TokenScope = TokenScope.FULL
    """That of the API token with which they came."""

    @property
    def owner_ids(self) -> list[str]:
        return [self.id, self.guest_id] if self.guest_id else [self.id]

    def is_at_least(self, role: Role) -> bool:
        return list(Role).index(self.role) >= list(Role).index(role)

    def require(self, role: Role) -> None:
        if not self.is_at_least(role):
            raise PermissionError(f"This needs the role {role}.")


OPERATOR = User("operator", Role.ADMIN, "(server)")
"""The command line and the app's own upkeep, which can read the database anyway."""
PACS = User("pacs", Role.GUEST, "(PACS)")
"""Owns the cases of received studies."""
IMPORT = User("import", Role.GUEST, "(import)")
"""Files the reports that are made from imported diagnoses."""
