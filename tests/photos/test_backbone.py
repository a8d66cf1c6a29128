import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from safetensors.torch import save_file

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
        for limit in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):  # whatever the environment sets
            monkeypatch.setattr(huggingface_hub.constants, limit, 10)
        with pytest.raises(
            InputError, match=r"timm/some could not be downloaded .*RemoteProtocolError.*run this again"
        ):
            resnet("resnet18", "timm/some")
        hub.shutdown()


def test_a_cached_backbone_is_loaded_without_asking_the_hub(tmp_path, monkeypatch):
    model, weights = tmp_path / "models--timm--some", resnet("resnet18").state_dict()
    for folder in ("refs", "snapshots/abc"):
        (model / folder).mkdir(parents=True)
    (model / "refs/main").write_text("abc")
    save_file(weights, model / "snapshots/abc/model.safetensors")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("The hub was asked."))
    assert resnet("resnet18", "timm/some").fc.weight.equal(weights["fc.weight"])
