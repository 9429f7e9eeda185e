"""The web application, put together from the modules of `app.http.api` and `app.http.pages`."""

import importlib
import pkgutil
from collections.abc import Iterator
from importlib.metadata import version
from types import ModuleType

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from app.http import api, pages
from app.http.callers import guard_request
from app.http.error_responses import ErrorBody, install_error_handlers
from app.http.middleware import GuardMiddleware


def _modules(package: ModuleType) -> Iterator[ModuleType]:
    for found in pkgutil.iter_modules(package.__path__):
        yield importlib.import_module(f"{package.__name__}.{found.name}")


def create_app() -> FastAPI:
    """A module adds its routes as `router`, and anything else in `install(app)`."""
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
    static = StaticFiles(packages=[("app.http", "static"), ("segboard.stats.report", "static")])
    app.mount("/static", static, name="static")
    for package, prefix in ((api, "/api/v1"), (pages, "")):
        for module in _modules(package):
            if hasattr(module, "router"):
                app.include_router(module.router, prefix=prefix, include_in_schema=package is api)
            if hasattr(module, "install"):
                module.install(app)
    return app
