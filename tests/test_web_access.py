"""This is a live microphone: who gets in, and what bounds them."""

import logging
import select
import socket
import stat
from contextlib import ExitStack

import pytest
from helpers import wait_until
from hypothesis import given
from hypothesis import strategies as st
from web_rig import Rig

from rtbss import RtbssError
from rtbss.settings import parse
from rtbss.web import Server, token
from rtbss.web.server import MAX_STRANGERS

PRIVATE = [
    *((f"/api/{path}", None) for path in ("status", "live", "events")),
    *((path, None) for path in ("/audio/0.wav", "/audio/mixture.pcm", "/other")),
    *((f"/api/{action}", "") for action in ("mute", "freeze", "reset", "method", "name", "reload", "replay")),
]
HEADER_TEXT = st.text(
    st.characters(min_codepoint=33, max_codepoint=255, exclude_characters="\x7f"), max_size=40
)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    control = {"allowed_hosts": ["Kitchen.example"], "max_clients": 2}
    with Rig(tmp_path_factory.mktemp("access"), control=control, talkers=["Secretname"]).running() as rig:
        yield rig


def code(rig, *arguments, **options):
    with rig.open(*arguments, **options) as reply:
        return reply.status


@pytest.mark.parametrize(("path", "body"), PRIVATE)
def test_audio_and_control_need_the_token(rig, path, body):
    assert code(rig, path, body, token=False) == 401
    for wrong in ("", rig.token[:-1], rig.token + "x"):
        assert code(rig, f"{path}?token={wrong}", body, token=False) == 401
        assert code(rig, path, body, headers={"Authorization": f"Bearer {wrong}"}) == 401
    assert not rig.engine.people.tags.any_muted


def test_the_token_may_be_in_the_query(rig):
    assert code(rig, f"/audio/0.wav?token={rig.token}", token=False) == 200


@pytest.mark.parametrize("path", ["/", "/page/main.js", "/healthz", "/metrics"])
def test_what_needs_no_token_tells_no_secret(rig, path):
    with rig.open(path, token=False) as reply:
        text = reply.read().decode()
        assert reply.status == 200
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert not any(secret in text for secret in (rig.token, "Secretname", str(rig.path.parent)))


@pytest.mark.parametrize("path", ["/", "/healthz", "/metrics", "/api/status", "/api/live", "/audio/0.wav"])
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(rig, path):
    port = rig.server.port
    for host in (f"other.example:{port}", "localhost.other.example", f"192.0.2.1:{port}", "", "[::1"):
        assert code(rig, path, headers={"Host": host}) in (400, 403), host
    for origin in ("http://other.example", f"http://127.0.0.1:{port + 1}", "http://127.0.0.1", "null", ""):
        assert code(rig, path, headers={"Origin": origin}) == 403, origin


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000", "127.0.0.1", "kitchen.EXAMPLE"])
def test_its_own_names_are_accepted_through_a_tunnel_or_proxy(rig, host):
    assert code(rig, "/api/status", headers={"Host": host, "Origin": f"https://{host}"}) == 200


@given(name=st.sampled_from(["Host", "Origin", "Authorization"]), value=HEADER_TEXT)
def test_any_other_header_value_is_refused_cleanly(rig, name, value):
    value = f"Bearer {value}" if name == "Authorization" else value
    assert code(rig, "/api/status", headers={name: value}) in (400, 401, 403)


def test_it_listens_on_loopback_only_by_default(rig):
    assert rig.server.url == f"http://127.0.0.1:{rig.server.port}"
    with socket.socket() as beside:  # would be refused, were the server on every address
        beside.bind(("127.0.0.2", rig.server.port))


def test_sizes_are_bounded_and_bad_requests_stay_out_of_the_log(rig, caplog):
    assert code(rig, "/api/name", " " * 5000) == 413
    assert code(rig, f"/api/status?token={rig.token}" + "x" * 10_000) == 400
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_no_request_names_a_file(rig):
    for path in ("/page/../token.py", "/page/%2e%2e/token.py", "/page/index.html"):
        assert code(rig, path) == 404
    assert code(rig, "/api/reload", {"path": "other.yaml"}) == 400


def test_listeners_are_bounded_and_a_place_frees_when_one_leaves(rig):
    wait_until(lambda: rig.status()["listeners"] == 0)
    with rig.open("/audio/0.pcm"):
        with rig.open("/audio/1.pcm"):
            status, answer = rig.ask("/audio/all.pcm")
            assert status == 503 and "max_clients" in answer["error"]
            assert code(rig, "/api/live") == 503
        wait_until(lambda: code(rig, "/audio/all.pcm") == 200)


def test_idle_connections_are_bounded_and_shut_nobody_out(rig):
    wait_until(lambda: rig.status()["listeners"] == 0)
    with rig.open("/audio/0.pcm") as listening, ExitStack() as stack:
        address = ("127.0.0.1", rig.server.port)
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(3 * MAX_STRANGERS)]
        wait_until(lambda: len(select.select(idle, [], [], 0)[0]) >= 2 * MAX_STRANGERS, 20)
        assert rig.status()["listeners"] == 1
        assert len(listening.read(16_000)) == 16_000


def test_a_token_is_private_random_and_kept(tmp_path):
    path = tmp_path / "state" / "token"
    first = token.provide(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert token.provide(path) == first != token.provide(tmp_path / "other")
    assert len(first) >= 32


def test_a_token_file_as_an_editor_saves_it(tmp_path):
    token.provide(path := tmp_path / "token")
    path.write_bytes(b"\xef\xbb\xbfchosen-by-the-owner\r\n")
    assert token.provide(path) == "chosen-by-the-owner"


@pytest.mark.parametrize(
    ("text", "mode", "complaint"),
    [("", 0o600, "holds no token"), ("short", 0o600, "holds no token"), ("x" * 32, 0o644, "others may read")],
)
def test_a_weak_token_file_is_refused(tmp_path, text, mode, complaint):
    (path := tmp_path / "token").write_text(text)
    path.chmod(mode)
    with pytest.raises(RtbssError, match=complaint):
        token.provide(path)


def test_a_busy_port_is_named(rig, tmp_path):
    with pytest.raises(RtbssError, match=f"port {rig.server.port} .*in use"):
        Rig(tmp_path, control={"port": rig.server.port}).running().__enter__()


def test_without_a_control_section_two_servers_find_a_port_each(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    settings = parse({"input": {"device": "any"}})
    with Server(None, settings) as first, Server(None, settings) as second:
        assert first.port != second.port
        assert second.link == f"http://127.0.0.1:{second.port}/#token={token.read(tmp_path / 'rtbss/token')}"
