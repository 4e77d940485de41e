"""How an error is answered."""

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from memhead.data.cells import as_text
from memhead.errors import MemheadError, MissingExtraError
from memhead.model.transaction import GoneError
from memhead.server.inbox_routes import NoInboxError
from memhead.server.served import ReadOnlyError
from memhead.server.studio.history import OtherModelError

REFUSED = (HTTPException, MemheadError, MissingExtraError, OSError, RequestValidationError)
"""Any other error is a fault of the server."""

_STATUSES: dict[type[Exception], int] = {
    ReadOnlyError: 403,
    NoInboxError: 409,
    GoneError: 410,
    OtherModelError: 412,
}


def refusal(error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}. See /openapi.json."
        if isinstance(error.body, bytes):  # FastAPI parses a body only if it is said to be JSON.
            detail = (
                "The body was not read as JSON. Send the header Content-Type: application/json."
            )
        return JSONResponse({"detail": as_text(detail)}, 422)
    if isinstance(error, OSError):
        cause = f"{error.strerror}." if error.strerror else as_text(str(error))
        return JSONResponse({"detail": f"The model could not be saved: {cause}"}, 500)
    detail = as_text(str(error)).replace(", or use `skip_bad=True`", "")
    return JSONResponse({"detail": detail}, _STATUSES.get(type(error), 400))
