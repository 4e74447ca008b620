"""Alembic's entry point. `storage.database` hands it an open connection."""

from alembic import context

from candidscan.service.storage.tables import Account

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Account.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
