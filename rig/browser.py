"""Headless Chromium and Firefox, and a way to hear what a page plays."""

import asyncio
import json
import shutil
from contextlib import contextmanager

import aiohttp
import numpy as np
from helpers import PATIENCE_S, spawn

_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]

# Copies whatever is connected to the loudspeaker. Its worklet needs a page opened with bypass_csp.
EARS = """
window.heard = [];
const source = `registerProcessor("ears", class extends AudioWorkletProcessor {
  process([[samples]]) { this.port.postMessage(samples ?? new Float32Array(128)); return true; }
});`;
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target, ...rest) {
  if (target instanceof AudioDestinationNode) {
    const module = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    this.context.audioWorklet.addModule(module).then(() => {
      window.ears = new AudioWorkletNode(this.context, "ears", { numberOfOutputs: 0 });
      ears.port.onmessage = ({ data }) => heard.push(...data);
      connect.call(this, ears);
    });
  }
  return connect.call(this, target, ...rest);
};
"""


def find():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium(**options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find(), args=_FLAGS, **options)
        try:
            yield browser
        finally:
            browser.close()


def in_firefox(profile, visits, env):
    """Open each address in turn, and give the result of its script, which counts as a user's click.

    Playwright needs a build of its own, so this speaks WebDriver BiDi to the system's.
    """
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", 0]
    profile.mkdir()
    with spawn(*flags, command=["firefox-esr"], env=env) as firefox:
        return asyncio.run(_drive(firefox.expect("WebDriver BiDi listening").split()[-1], visits))


async def _drive(address, visits):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{address}/session") as socket:

        async def ask(method, **params):
            await socket.send_json({"id": 0, "method": method, "params": params})
            reply = await socket.receive_json(timeout=PATIENCE_S)
            assert reply["type"] == "success" and "exceptionDetails" not in reply["result"], reply
            return reply["result"]

        await ask("session.new", capabilities={})
        tab, results = (await ask("browsingContext.create", type="tab"))["context"], []
        for url, script in visits:
            await ask("browsingContext.navigate", context=tab, url=url, wait="complete")
            expression = f"(async () => {{ {script} }})().then(JSON.stringify)"
            options = {"target": {"context": tab}, "awaitPromise": True, "userActivation": True}
            reply = await ask("script.evaluate", expression=expression, **options)
            results.append(json.loads(reply["result"]["value"]))
        return results


def hear(page, frames, start=None):
    """What a page with EARS plays from now on, or from sample `start`."""
    start = page.evaluate("heard.length") if start is None else start
    page.wait_for_function(f"heard.length >= {start + frames}", polling=50)
    return np.array(page.evaluate(f"heard.slice({start}, {start + frames}).join()").split(","), float)
