"""Signing up and in, and one's own account and tokens."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, StringConstraints
from sqlalchemy.orm import Session

from app.accounts import passwords, sign_up
from app.accounts.models import ApiToken
from app.accounts.tokens import revoke_token, tokens_of
from app.challenges.models import Challenge
from app.core.fields import InputModel, Line, Slug
from app.core.orm import Id
from app.core.paging import Page, paginate
from app.http.callers import Caller, ClientAddress, open_to_strangers
from app.http.routing import Db, Paging, Router
from app.teams.access import issue_token
from app.workflows.account_deletion import delete_account

router = Router(tags=["accounts"])

Password = Annotated[str, StringConstraints(strip_whitespace=False)]


class Account(BaseModel, from_attributes=True):
    id: int
    name: str
    email: str | None
    unverified_email: str | None
    may_create_challenges: bool


class NewAccount(InputModel):
    name: Line
    email: Line
    password: Password


class SignIn(InputModel):
    name: Line = Field(description="The user's name or email address.")
    password: Password
    token_name: Line = "sign-in"


class Confirmation(InputModel):
    password: Password = Field("", description="The current password, if the account has one.")


class NewPassword(Confirmation):
    new_password: Password


class NewEmail(Confirmation):
    email: Line


class Address(InputModel):
    email: Line


class LinkCode(InputModel):
    code: Line = Field(description="The `code` of the one-time link.")


class Reset(LinkCode):
    password: Password


class NewToken(InputModel):
    name: Line
    challenge: Slug | None = Field(None, description="Limit it to submitting to this challenge.")


class Secret(BaseModel):
    token: str = Field(description="Shown only this once.")


class Token(BaseModel):
    id: int
    name: str
    challenge: str | None
    created_at: datetime
    last_used_at: datetime | None = Field(description="To the hour.")

    @classmethod
    def of(cls, db: Session, token: ApiToken) -> Self:
        return cls(
            id=token.id,
            name=token.name,
            challenge=db.get_one(Challenge, token.challenge_id).slug
            if token.challenge_id
            else None,
            created_at=token.created_at,
            last_used_at=token.last_used_at,
        )


@router.post("/sign-up", status_code=201)
@open_to_strangers
def create_account(given: NewAccount, db: Db, client: ClientAddress) -> Account:
    """Where the server sends mail, the address must be verified before taking part."""
    user = sign_up.sign_up(db, given.name, given.email, given.password, client)
    return Account.model_validate(user)


@router.post("/sign-in", status_code=201)
@open_to_strangers
def sign_in(given: SignIn, db: Db, client: ClientAddress) -> Secret:
    """Trade a name and password for a new token."""
    user = passwords.authenticate(db, given.name, given.password, client)
    return Secret(token=issue_token(db, user, given.token_name))


@router.post("/verify-email", status_code=204)
@open_to_strangers
def verify_email(given: LinkCode, db: Db) -> None:
    sign_up.verify_email(db, given.code)


@router.post("/forgot-password", status_code=204)
@open_to_strangers
def ask_for_a_reset_link(given: Address, db: Db, client: ClientAddress) -> None:
    """The answer is the same whether or not the address has an account."""
    passwords.request_reset(db, given.email, client)


@router.post("/reset-password", status_code=204)
@open_to_strangers
def reset_password(given: Reset, db: Db) -> None:
    """Replacing a password this way also ends all sessions and revokes all tokens."""
    passwords.reset_password(db, given.code, given.password)


@router.get("/account")
def get_account(user: Caller) -> Account:
    return Account.model_validate(user)


@router.put("/account/password", status_code=204)
def change_password(given: NewPassword, db: Db, user: Caller) -> None:
    """Ends all browser sessions. Tokens stay."""
    passwords.change_password(db, user, given.password, given.new_password)


@router.put("/account/email")
def change_email(given: NewEmail, db: Db, user: Caller) -> Account:
    """The new address counts once it is verified. Send it again for another link."""
    sign_up.change_email(db, user, given.email, given.password)
    return Account.model_validate(user)


@router.post("/account/delete", status_code=204)
def delete_my_account(given: Confirmation, db: Db, user: Caller) -> None:
    """Erases the name, address and credentials for good. Submissions stay with their team."""
    delete_account(db, user, given.password)


@router.get("/account/tokens")
def list_tokens(db: Db, user: Caller, paging: Paging) -> Page[Token]:
    return paginate(db, tokens_of(user), paging).map(lambda token: Token.of(db, token))


@router.post("/account/tokens", status_code=201)
def create_token(given: NewToken, db: Db, user: Caller) -> Secret:
    return Secret(token=issue_token(db, user, given.name, given.challenge))


@router.delete("/account/tokens/{token_id}", status_code=204)
def revoke_a_token(token_id: Id, db: Db, user: Caller) -> None:
    revoke_token(db, user, token_id)
