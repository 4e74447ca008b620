"""The organization's OpenID Connect provider, and whom it may let in without an invitation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from candidscan.service.errors import SiteError

GOOGLE = "accounts.google.com"
SHARED_ENDPOINTS = {"common", "organizations"}
TENANT_PLACEHOLDER = "{tenantid}"
SHARED_ISSUER = (
    "Microsoft Entra's issuers 'common' and 'organizations' stand for every tenant, and cannot be "
    "used. An admin must set CANDIDSCAN_OIDC_ISSUER to "
    "https://login.microsoftonline.com/TENANT_ID/v2.0, with the organization's own tenant ID."
)
UNBOUNDED = (
    "CANDIDSCAN_OIDC_ADMIT_ALL would admit every account that the provider knows, which can be "
    "anyone. Also set CANDIDSCAN_OIDC_ALLOWED_DOMAINS, CANDIDSCAN_OIDC_ALLOWED_GROUPS or "
    "CANDIDSCAN_OIDC_ALLOWED_TENANTS."
)


@dataclass(frozen=True)
class Provider:
    """Raises SiteError if `admits_all` is bounded by no domain, group or tenant."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    admits_all: bool = False
    """Whether those within the bounds below become clinicians without an invitation."""
    domains: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    tenants: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.admits_all and not (self.domains or self.groups or self.tenants):
            raise SiteError(UNBOUNDED)

    @property
    def is_shared_endpoint(self) -> bool:
        """Whether the issuer serves many tenants, judged by its address alone.

        Its metadata would name the issuer with `TENANT_PLACEHOLDER`.
        """
        first, *rest = urlsplit(self.issuer).path.strip("/").lower().split("/")
        return first in SHARED_ENDPOINTS and rest in ([], ["v2.0"])

    def admits(self, claims: Mapping[str, Any]) -> bool:
        """Whether a verified ID token's holder may join without an invitation."""
        return self.admits_all and bool(self.is_member(claims))

    def is_member(self, claims: Mapping[str, Any]) -> bool | None:
        """Whether the claims match one entry of each list that is set, or None if none is."""
        if not (self.domains or self.groups or self.tenants):
            return None
        groups = claims.get("groups")
        bounds = (
            ([each.lower().removeprefix("@") for each in self.domains], [_domain(claims)]),
            (self.groups, groups if isinstance(groups, list) else [groups]),
            ([each.lower() for each in self.tenants], [str(claims.get("tid", "")).lower()]),
        )
        return all(
            any(each and each in allowed for each in held) for allowed, held in bounds if allowed
        )


def _domain(claims: Mapping[str, Any]) -> str:
    """Return the domain that the claims vouch for.

    Anyone can open a private Google account under a work address, so there only `hd` counts.
    """
    if str(claims.get("iss")).removeprefix("https://") == GOOGLE or "hd" in claims:
        return str(claims.get("hd", "")).lower()
    _, at, domain = str(claims.get("email", "")).rpartition("@")
    return domain.lower() if at and claims.get("email_verified") in (True, "true") else ""
