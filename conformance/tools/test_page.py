"""The profiler's page in Chromium. With SCREENSHOT set to a path, it also draws the picture in the manual."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from command import ROOT, nvcc, softwarp

MARKUP = '</script><img src=x onerror="window.broken = 1"><!-- &amp; {data} <script>'
NAME = "<b>&lt;k.cu"
SOURCE = f"""// {MARKUP}
template <class T> __global__ void scatter(T *out) {{
    __shared__ T tile[1024];
    tile[threadIdx.x * 8] = threadIdx.x * 0.5f;  // {MARKUP}
    __syncthreads();
    out[threadIdx.x * 16] = tile[threadIdx.x];
}}
template __global__ void scatter<float>(float *);
"""


@pytest.fixture
def show(tmp_path):
    """Opens the page of a launch, which must then load nothing else and raise no error."""
    with sync_playwright() as playwright:
        # Chromium's own sandbox refuses to run as root.
        options = {"executable_path": shutil.which("chromium"), "chromium_sandbox": os.geteuid() != 0}
        page, requests, errors = playwright.chromium.launch(**options).new_page(), [], []
        page.set_viewport_size({"width": 1280, "height": 760})
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))

        def opened(*words):
            softwarp("profile", *words, "--html", tmp_path / "page.html")
            page.goto((tmp_path / "page.html").as_uri())
            return page

        yield opened
        assert (len(requests), errors) == (1, [])


def test_markup_stays_text_and_a_line_shows_its_addresses(show, tmp_path):
    ptx = nvcc(tmp_path, "k.cu", SOURCE, "-ptx", "-lineinfo")
    (tmp_path / "k.cu").rename(tmp_path / NAME)
    ptx.write_text(ptx.read_text().replace("k.cu", NAME))
    page = show(ptx, "--block=32", "f32x512")
    assert page.locator("#source").inner_text().count(MARKUP) == 2
    assert NAME in page.locator("#source .heading").inner_text()
    assert page.locator("#kernel").inner_text().strip() == "scatter<float>"
    assert (page.locator("img, b").count(), page.evaluate("window.broken")) == (0, None)

    assert "64-byte stride" in page.locator("#hints").inner_text()
    assert page.locator("#pattern .sector").count() == 32
    page.locator("#source .ran", has_text="threadIdx.x * 8").click()
    assert "8 wavefronts, of an ideal 1" in page.locator("#caption").inner_text()
    assert len({word.get_attribute("x") for word in page.locator("#pattern .word").all()}) == 4
    assert page.locator("#assembly .chosen", has_text="st.shared").count() == 1
    assert page.locator("#roofline circle").count() == 2

    page.locator("#heat").select_option("Bank conflicts")
    assert page.locator("#assembly .row[style]").count() == 1


def test_the_manual_s_page(show, monkeypatch):
    monkeypatch.chdir(ROOT)
    launch = "--grid=8,8", "--block=32,32", "f32x65536", "f32x65536=iota", 256
    page = show("examples/transpose.ptx", "--kernel=tiled<32>", *launch)
    assert "128-byte stride" in page.locator("#hints").inner_text()
    if path := os.environ.get("SCREENSHOT"):
        page.screenshot(path=path)
