"""Settings for sign-up, mail and OpenID Connect."""

from typing import Literal

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.settings import cached


class AccountSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEGBOARD_", env_ignore_empty=True)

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


@cached
def account_settings() -> AccountSettings:
    return AccountSettings()
