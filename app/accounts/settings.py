"""Settings for sign-up, mail and OpenID Connect."""

from typing import Literal, Self

from pydantic import SecretStr, model_validator

from app.core.environment import EnvironmentSettings
from app.core.settings import cached, settings


class AccountSettings(EnvironmentSettings):
    sign_up: bool = True
    require_sign_in: bool = False

    smtp_host: str = ""
    smtp_port: int = 587
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str = ""
    smtp_password: SecretStr = SecretStr("")
    mail_from: str = ""

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr = SecretStr("")
    oidc_label: str = "your institution"

    @model_validator(mode="after")
    def _require_what_belongs_together(self) -> Self:
        # A request's Host header is the caller's to choose, so no link is ever built from it.
        if (self.smtp_host or self.oidc_issuer) and not settings().public_url:
            raise ValueError("Mail and OpenID Connect need SEGBOARD_PUBLIC_URL for their links.")
        if self.smtp_host and not self.mail_from:
            raise ValueError("SEGBOARD_SMTP_HOST needs SEGBOARD_MAIL_FROM, the sender's address.")
        if self.oidc_issuer and not self.oidc_client_id:
            raise ValueError("SEGBOARD_OIDC_ISSUER needs SEGBOARD_OIDC_CLIENT_ID.")
        return self


@cached
def account_settings() -> AccountSettings:
    return AccountSettings()
