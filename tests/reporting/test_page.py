import base64
import io
import shutil

import pytest
from PIL import Image

from browser import browser_tab


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with browser_tab(chromium, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def test_each_png_is_embedded_once(odd_run):
    page = (odd_run / "report.html").read_bytes()
    assert [page.count(base64.b64encode(f.read_bytes())) for f in odd_run.glob("pictures/*")] == [
        1
    ] * 9


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_stands_alone_and_runs_no_name(tab, odd_run, odd_names, width):
    url = (odd_run / "report.html").as_uri()
    tab.open(url, width)
    sizes = "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
    assert sorted(tab.run(sizes))[:-1] == [32] * 11
    assert tab.run("[typeof planted, document.scripts.length]") == ["undefined", 1]
    assert tab.heard("Runtime.exceptionThrown") == tab.heard("Log.entryAdded") == []
    asked = [one["request"]["url"] for one in tab.heard("Network.requestWillBeSent")]
    assert [one for one in asked if not one.startswith("data:")] == [url]
    for place in ("tbody th", ".legend li", "option", ".crops figcaption"):
        texts = tab.run(f"[...document.querySelectorAll('{place}')].map(e => e.textContent)")
        assert set(odd_names) <= set(texts)
    assert tab.run("document.documentElement.scrollWidth") <= width
    assert tab.run("[...document.links].map(a => !!document.querySelector(a.hash))") == [True] * 6


def test_the_wipe_and_the_crops_show_the_chosen_pictures(tab, odd_run):
    tab.open((odd_run / "report.html").as_uri())
    box = tab.run("""{
        const wipe = document.querySelector(".wipe");
        wipe.scrollIntoView({block: "center"});
        wipe.getBoundingClientRect().toJSON();
    }""")

    def at(share):
        return round(box["x"] + share * box["width"]), round(box["y"] + 0.8 * box["height"])

    def seen():
        screen = Image.open(io.BytesIO(tab.screenshot()))
        return [round(screen.getpixel(at(share))[0] / 25.5) for share in (0.1, 0.4, 0.6, 0.9)]

    assert seen() == [0, 0, 1, 1]
    tab.run("""document.querySelectorAll("#s1g1 select").forEach((choice, side) => {
        choice.selectedIndex = [5, 3][side];
        choice.dispatchEvent(new Event("change"));
    })""")
    tab.drag(at(0.5), at(0.75))
    assert seen() == [5, 5, 5, 3]
    crops = tab.run("""[...document.querySelectorAll(".crops canvas")].map(canvas =>
        [...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data])""")
    assert [round(crop[0] / 25.5) for crop in crops] == list(range(7))
    assert all(crop[1::4] == [255] * 32 for crop in crops)
