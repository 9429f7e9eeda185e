from sqlalchemy import delete
from sqlalchemy.orm import Session

from app.accounts.models import BrowserSession, OneTimeLink
from app.core.orm import now


def delete_expired(db: Session) -> None:
    """Drop the sessions and links that no longer work. The caller commits."""
    db.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
    db.execute(delete(OneTimeLink).where(OneTimeLink.expires_at < now()))
