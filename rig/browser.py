"""Headless Chromium, and a way to hear what a page plays."""

import shutil
from contextlib import contextmanager

import numpy as np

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


def hear(page, frames, start=None):
    """What a page with EARS plays from now on, or from sample `start`."""
    start = page.evaluate("heard.length") if start is None else start
    page.wait_for_function(f"heard.length >= {start + frames}", polling=50)
    return np.array(page.evaluate(f"heard.slice({start}, {start + frames}).join()").split(","), float)
