from fastapi import Request

from app.core.settings import settings


def site_address(request: Request) -> str:
    """For examples on a page. Never for mail: the fallback is whatever host the caller named."""
    return settings().public_url or str(request.base_url).rstrip("/")
