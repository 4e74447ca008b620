"""Alembic's entry point. `review.database` hands it an open connection."""

from alembic import context

from review.tables import Account

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Account.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
