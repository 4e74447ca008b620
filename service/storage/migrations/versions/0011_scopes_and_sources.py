"""Tokens have a scope, received studies a source, and searches that miss are counted.

Earlier tokens may do all that they did. Nobody recorded which account sent an earlier study.
"""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"
INVITATION_LIFETIME = timedelta(days=7)


def upgrade() -> None:
    op.add_column("login", sa.Column("scope", sa.String, nullable=False, server_default="full"))
    op.add_column("account", sa.Column("vouched_at", sa.DateTime(timezone=True)))
    op.add_column(
        "account", sa.Column("is_member", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("received_study", sa.Column("source", sa.String))
    op.add_column("received_study", sa.Column("uid_hash", sa.String))
    op.create_index("ix_received_study_uid_hash", "received_study", ["uid_hash"])
    op.execute("UPDATE received_study SET source = 'site' WHERE channel != 'STOW-RS'")
    op.create_table(
        "missed_search",
        sa.Column("account_id", sa.String, primary_key=True),
        sa.Column("words_hash", sa.String, primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
    _describe_single_sign_on_accounts()


def _describe_single_sign_on_accounts() -> None:
    """A clinician who joined while no invitation was live can only have come in as a member."""
    connection, tables = op.get_bind(), sa.MetaData()
    account, event = (sa.Table(n, tables, autoload_with=connection) for n in ("account", "event"))
    has_identity = account.c.identity.is_not(None)
    connection.execute(account.update().where(has_identity).values(vouched_at=datetime.now(UTC)))
    invitations = sa.select(event.c.at).where(event.c.action == "made an invitation")
    invited_at = connection.execute(invitations).scalars().all()
    joined = sa.select(event.c.actor_id, event.c.at).where(
        event.c.action == "joined", event.c.subject == "clinician"
    )
    for account_id, joined_at in connection.execute(joined).all():
        if not any(at <= joined_at <= at + INVITATION_LIFETIME for at in invited_at):
            own = has_identity & (account.c.id == account_id)
            connection.execute(account.update().where(own).values(is_member=True))
