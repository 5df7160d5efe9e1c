import shutil
from dataclasses import replace

import pytest

import staymode as sm

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def written(exploration, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return path, sm.write_report(path, exploration=exploration)


def test_the_page_holds_every_section_with_the_verdict_first(written):
    path, headline = written
    page = path.read_text(encoding="utf-8")
    places = [page.index(f'id="{name}"') for name in ("verdict", "modes", "maps", "checks", "exploration", "plan")]
    assert places == sorted(places) and f"<h1>{headline}</h1>" in page
    assert "<script" not in page
    assert list(path.parent.iterdir()) == [path]


def test_the_page_works_offline_in_a_browser(written, model):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    address, requests, complaints = written[0].as_uri(), [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=_QUIET).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: complaints.append(what))
        page.goto(address)
        widths = page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))")
        assert len(widths) == 6 and min(widths) > 500
        assert page.locator("script").count() == 0
        assert all(name in page.inner_text("body") for name in model.schema.inputs)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []


def test_a_plan_is_reported_without_its_model(plan, tmp_path):
    headline = sm.write_report(tmp_path / "plan.html", plan=replace(plan, failure=None))
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert headline == "The plan is certified, if its model is right."
    assert 'id="plan"' in page and 'id="modes"' not in page


def test_too_few_rows_give_a_page_that_says_so(model, data, tmp_path):
    assert sm.write_report(tmp_path / "few.html", model=model, data=data[:40:2]) == "The model needs care."
    page = (tmp_path / "few.html").read_text(encoding="utf-8")
    assert "too few rows for a held-out check" in page and "no flights to measure" in page


def test_bad_input_leaves_the_old_page_whole(model, plan, data, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    for arguments, message in [
        ({}, "needs a model, a plan or an exploration"),
        ({"plan": plan, "data": data}, "needs the model too"),
        ({"model": plan}, "must be a staymode.Model"),
        ({"exploration": model}, "must be a staymode.Exploration"),
        ({"model": model, "data": data[:0]}, "empty"),
        ({"model": model, "data": sm.Transitions(data.states, None, data.next_states)}, "columns should be"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            sm.write_report(path, **arguments)
    with pytest.raises(sm.InputError, match="can't be written"):
        sm.write_report(tmp_path / "missing" / "report.html", model=model)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
