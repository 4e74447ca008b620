"""`candidscan accounts`: one-time links and API tokens, without anyone signing in."""

from typing import Annotated

import typer
from typer import Argument, Option

from candidscan.commands.options import AsJson, failures_named
from candidscan.service.accounts.user import OPERATOR
from candidscan.service.vocabulary import Role, TokenScope
from candidscan.settings import Settings
from candidscan.terminal import print_json, print_lines, tell

app = typer.Typer(help="Invite people, reset passwords, and make API tokens.", no_args_is_help=True)
tokens = typer.Typer(help="Create, list and revoke API tokens.", no_args_is_help=True)
app.add_typer(tokens, name="token")
DEFAULT_URL = "http://127.0.0.1:8501"
AccountName = Annotated[str, Argument(help="The name that the account signs in with.")]


@app.command()
@failures_named()
def invite(
    role: Annotated[Role, Argument(case_sensitive=False, help="The new account's role.")],
) -> None:
    """Print a link that creates one account."""
    from candidscan.service.accounts.accounts import Accounts

    _print_link("join", Accounts(Settings().open_database()).invite(OPERATOR, role))


@app.command()
@failures_named()
def reset(name: AccountName) -> None:
    """Print a link that sets a new password for an account."""
    from candidscan.service.accounts.accounts import Accounts

    _print_link("reset", Accounts(Settings().open_database()).offer_reset(OPERATOR, name))


@app.command()
@failures_named()
def disable(name: AccountName) -> None:
    """Disable an account, which ends its logins and tokens at once."""
    from candidscan.service.accounts.accounts import Accounts

    Accounts(Settings().open_database()).disable(OPERATOR, name)
    tell("Disabled. An admin can make it active again under Admin, People.")


@tokens.command()
@failures_named()
def create(
    account: Annotated[str, Argument(help="Whose role the token acts with.")],
    role: Annotated[
        Role | None,
        Option(case_sensitive=False, help="Make the account, with no password, if it is absent."),
    ] = None,
    name: Annotated[str, Option(help="What the token is for.")] = "command line",
    days: Annotated[int, Option(min=1, max=365, help="How long it lasts.")] = 90,
    scope: Annotated[
        TokenScope,
        Option(
            case_sensitive=False,
            help="With store it only sends by STOW-RS; with read it changes nothing.",
        ),
    ] = TokenScope.FULL,
) -> None:
    """Print a new API token, and nothing else."""
    from candidscan.service.accounts.accounts import Accounts
    from candidscan.service.accounts.logins import Logins

    if not name.strip():
        raise typer.BadParameter("say what the token is for", param_hint="--name")
    database = Settings().open_database()
    holder = Accounts(database).for_token(OPERATOR, account, role)
    print_lines(Logins(database).new_api_token(holder, name, days, scope, admin=OPERATOR))
    acts_as = f"{holder.name} ({holder.role}) with the scope {scope}"
    tell(f"It acts as {acts_as} for {days} days, and is not shown again.")


@tokens.command("list")
@failures_named()
def list_tokens(as_json: AsJson = False) -> None:
    """List everyone's live API tokens, the first to expire first."""
    from candidscan.service.accounts.logins import Logins, token_id

    live = Logins(Settings().open_database()).api_tokens(OPERATOR)
    for login, holder in live:
        code, name, until = token_id(login), login.token_name, login.expires_at
        if as_json:
            whose = {"account": holder.name, "role": holder.role, "scope": login.scope}
            print_json({"id": code, **whose, "name": name, "expires_at": until.isoformat()})
        else:
            holder_words = f"{holder.name} ({holder.role}, {login.scope})"
            print_lines(f"{code}  until {until:%Y-%m-%d}  {holder_words}: {name}")
    if not live:
        tell("There is no live API token.")


@tokens.command()
@failures_named()
def revoke(token_id: Annotated[str, Argument(metavar="ID", help="As `list` prints it.")]) -> None:
    """End an API token at once."""
    from candidscan.service.accounts.logins import Logins

    Logins(Settings().open_database()).revoke_api_token(OPERATOR, token_id)
    tell("Revoked.")


def _print_link(path: str, token: str) -> None:
    print_lines(f"{(Settings().public_url or DEFAULT_URL).rstrip('/')}/{path}?token={token}")
