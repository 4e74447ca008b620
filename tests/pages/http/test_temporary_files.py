import os

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from candidscan.pages import server
from candidscan.pages.http.temporary_files import EncryptedTemporaryFile
from tests.builders import noise, open_site


def test_a_large_upload_is_not_readable_in_its_temporary_file(pipeline, tmp_path):
    sent, on_disk = b"Zebulon^Quixote " * 200_000, []

    async def echo(request):
        async with request.form() as form:
            content = await form["file"].read()
            with os.fdopen(os.dup(form["file"].file.fileno()), "rb") as raw:
                raw.seek(0)
                on_disk.append(raw.read())
        return Response(content)

    routes = [Route("/echo", echo, methods=["POST"]), *server.routes(open_site(pipeline, tmp_path))]
    client = TestClient(Starlette(routes=routes))
    for _ in range(2):
        assert client.post("/echo", files={"file": sent}).content == sent
    assert [(len(each), b"Zebulon" in each) for each in on_disk] == [(len(sent), False)] * 2
    assert on_disk[0] != on_disk[1]


@pytest.mark.parametrize("piece", [1, 7, 16, 1000])
def test_any_part_is_read_back_however_it_was_written(piece):
    content = noise(300, dtype="u1").tobytes()
    with EncryptedTemporaryFile(max_size=100) as file:
        for start in range(0, len(content), piece):
            file.write(content[start : start + piece])
        for start, size in ((0, 300), (5, 0), (15, 2), (99, 37), (290, 50)):
            file.seek(start)
            assert file.read(size) + file.read() == content[start:]
            file.seek(start)
            assert file.read(size) == content[start : start + size]
