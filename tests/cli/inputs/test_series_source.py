import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import zstandard

from firstfault.cli.inputs import series_source
from firstfault.cli.inputs.series_source import load_series
from firstfault.core.errors import InputError

TEXT = b"1 2.5\n2 2.25\n"


@contextmanager
def serving(redirect=None):
    """Yield a server's address, and the Authorization header of each request that it gets."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(302 if redirect else 200 if self.path == "/gt.txt" else 404)
            if redirect:
                self.send_header("Location", redirect)
            self.end_headers()
            self.wfile.write(TEXT)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
def test_packed_files_are_read_whole_or_refused(tmp_path, monkeypatch, pack):
    path = tmp_path / "gt"
    path.write_bytes(pack(TEXT[:6]) + pack(TEXT[6:]))
    assert load_series(str(path)).values == (2.5, 2.25)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="cut short"):
        load_series(str(path))
    monkeypatch.setattr(series_source, "MAX_BYTES", 1 << 20)
    path.write_bytes(pack(TEXT * 100_000))
    with pytest.raises(InputError, match="larger than 1 MiB"):
        load_series(str(path))


def test_the_token_goes_only_to_our_own_server(monkeypatch):
    with serving() as (other, other_saw), serving(redirect=f"{other}/gt.txt") as (ours, we_saw):
        monkeypatch.setenv("FIRSTFAULT_TOKEN", "t0ken")
        monkeypatch.setenv("FIRSTFAULT_SERVER", f"{ours}/")
        assert load_series(f"{ours}/moved").values == load_series(f"{other}/gt.txt").values == (2.5, 2.25)
    assert (we_saw, other_saw) == (["Bearer t0ken"], [None, None])


def test_a_failed_download_names_the_status_but_no_secret():
    with serving() as (url, _), pytest.raises(InputError) as error:
        load_series(url.replace("//", "//user:secret@") + "/gone.txt?signature=secret")
    assert str(error.value) == f"cannot read {url}/gone.txt: the server answered 404 Not Found"
