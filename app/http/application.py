"""The web application, put together from the modules of `app.http.api` and `app.http.pages`."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from app.accounts.settings import account_settings
from app.core.mail import mail_settings
from app.http import api, pages
from app.http.callers import guard_request
from app.http.error_responses import ErrorBody, install_error_handlers
from app.http.middleware import GuardMiddleware
from app.http.prometheus import MetricsMiddleware
from app.http.tus_headers import TusMiddleware


def create_app() -> FastAPI:
    # A wrong setting stops the start, not the first sign-up.
    account_settings()
    mail_settings()
    app = FastAPI(
        title="segboard",
        version=version("segboard"),
        dependencies=[Depends(guard_request)],
        responses={"4XX": {"model": ErrorBody, "description": "Refused, with every reason"}},
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
    )
    install_error_handlers(app)
    app.add_middleware(GuardMiddleware)
    app.add_middleware(MetricsMiddleware)
    app.add_middleware(TusMiddleware)
    static = StaticFiles(packages=[("app.http", "static"), ("segboard.stats.report", "static")])
    app.mount("/static", static, name="static")
    for router in api.ROUTERS:
        app.include_router(router, prefix="/api/v1")
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    return app
