"""Settings for sign-up and OpenID Connect."""

from typing import Self

from pydantic import SecretStr, model_validator

from app.core.settings import EnvironmentSettings, cached, settings


class AccountSettings(EnvironmentSettings):
    sign_up: bool = True
    require_sign_in: bool = False

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: SecretStr = SecretStr("")
    oidc_label: str = "your institution"

    @model_validator(mode="after")
    def _require_what_belongs_together(self) -> Self:
        if self.oidc_issuer and not settings().public_url:
            raise ValueError("OpenID Connect needs SEGBOARD_PUBLIC_URL for its links.")
        if self.oidc_issuer and not self.oidc_client_id:
            raise ValueError("SEGBOARD_OIDC_ISSUER needs SEGBOARD_OIDC_CLIENT_ID.")
        return self


@cached
def account_settings() -> AccountSettings:
    return AccountSettings()
