import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from facekit.errors import InputError
from facekit.photos.heatmap.backbone import resnet


class BreakingHub(BaseHTTPRequestHandler):
    """Announces a file, and hangs up ten bytes into it."""

    def do_HEAD(self):
        self.send_response(200)
        for header in {"X-Repo-Commit": "0" * 40, "ETag": '"abc"', "Content-Length": "1000"}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(bytes(10))


def test_a_download_that_breaks_off_gets_a_message(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), BreakingHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        here = {"endpoint": f"http://127.0.0.1:{hub.server_port}", "cache_dir": tmp_path, "token": False}
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, **here))
        monkeypatch.setattr("time.sleep", lambda _: None)
        with pytest.raises(
            InputError, match=r"timm/some could not be downloaded .*RemoteProtocolError.*run this again"
        ):
            resnet("resnet18", "timm/some")
        hub.shutdown()
