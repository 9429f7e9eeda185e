"""Why a request is refused. Each error is a list of problems, as the command prints them."""

import math
from collections.abc import Mapping

from segboard.problems import Problem, Refused


class FieldProblem(Problem):
    """A wrong value. Its message starts with the field's key, which a page replaces by a label."""

    def __init__(self, field: str, reason: str, file: str = "") -> None:
        super().__init__(file, Invalid.code, f"{field}: {reason}")
        self.field, self.reason = field, reason


class AppError(Refused):
    status = 500
    code = "server_error"

    def __init__(
        self, message: str, code: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__([Problem("", code or self.code, message)])
        self.headers = dict(headers or {})


class Unauthorized(AppError):
    status = 401
    code = "unauthorized"


class Forbidden(AppError):
    status = 403
    code = "forbidden"


class NotFound(AppError):
    status = 404
    code = "not_found"


class Conflict(AppError):
    status = 409
    code = "conflict"


class TooLarge(AppError):
    status = 413
    code = "too_large"


class Invalid(AppError):
    status = 422
    code = "invalid"


class InvalidField(Invalid):
    def __init__(self, field: str, reason: str) -> None:
        super().__init__(reason)
        self.problems = [FieldProblem(field, reason)]


class TooMany(AppError):
    status = 429
    code = "too_many"

    def __init__(
        self, message: str, code: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message, code)
        if retry_after is not None:
            self.headers["Retry-After"] = str(max(1, math.ceil(retry_after)))


class Unavailable(AppError):
    status = 503
    code = "unavailable"


def status_of(refusal: Refused) -> int:
    return refusal.status if isinstance(refusal, AppError) else Invalid.status
