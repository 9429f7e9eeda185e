"""What every route shares: one transaction, which is committed when the route returns."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any

from anyio import CancelScope, to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from sqlalchemy.orm import Session
from starlette.types import Message

from app.core.database import session
from app.core.paging import PageRequest
from segboard.problems import Refused


class TransactionalRoute(APIRoute):
    """A route that raises changes nothing.

    The caller decides how slowly a body arrives and a response leaves, so no connection is held
    for either: the checks that come before an upload are a transaction of their own.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        run_route = super().get_route_handler()

        async def handle(request: Request) -> Response:
            db = request.state.db = session()

            async def end_transaction(end: Callable[[], None]) -> None:
                if db.in_transaction():
                    await to_thread.run_sync(end)

            async def receive() -> Message:
                await end_transaction(db.commit)
                return await request.receive()

            try:
                response = await run_route(Request(request.scope, receive))
                await end_transaction(db.commit)
                return response
            except Refused as refusal:
                if not hasattr(request.state, "refill"):
                    raise
                refill: Callable[[Refused], Response] = request.state.refill
                return await to_thread.run_sync(refill, refusal)
            finally:
                with CancelScope(shield=True):
                    await end_transaction(db.close)
                db.expunge_all()  # or reading a row later would take a connection, and keep it

        return handle


Router = partial(APIRouter, route_class=TransactionalRoute)


async def _session(request: Request) -> Session:
    db: Session = request.state.db
    return db


Db = Annotated[Session, Depends(_session)]


async def _page_request(
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    per_page: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> PageRequest:
    return PageRequest(page, per_page)


Paging = Annotated[PageRequest, Depends(_page_request)]
