"""An input that can't be read while it is being sent."""

import errno
import io
import os

import pytest
import responses

from backends.arc.connection import Connection
from backends.arc.rest import Rest
from backends.arc.session import Session
from backends.base import HoldCode, PermanentError, TransientError

URL = "https://ce.invalid/arex/rest/1.0"


@pytest.mark.parametrize(
    ("number", "kind"),
    [(errno.EIO, TransientError), (errno.ESTALE, TransientError), (errno.EACCES, PermanentError)],
)
def test_only_a_lasting_read_error_holds_the_job(tmp_path, number, kind):
    class Failing(io.BytesIO):
        def read(self, size):
            raise OSError(number, os.strerror(number))

    (tmp_path / "token").write_text("secret")
    session = Session(Rest(Connection(URL, {"token_file": str(tmp_path / "token")})), "id")
    with responses.RequestsMock() as ce:
        ce.add_callback("PUT", f"{URL}/jobs/id/session/data", lambda request: (200, {}, b"".join(request.body)))
        with pytest.raises(kind, match="can't read the input data") as caught:
            session.upload("data", Failing(), 4)
    assert caught.type is kind
    if kind is PermanentError:
        assert (caught.value.code, caught.value.subcode) == (HoldCode.INPUT_TRANSFER, number)
