"""The report page, in a real browser."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parent.parent
POLYAD = Path(os.environ.get("POLYAD", ROOT / "target/debug/polyad")).resolve()
SHIPPED = ROOT / "datasets/english-svo.tsv.gz"


def polyad(*arguments):
    done = subprocess.run([POLYAD, *arguments, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and "CI" not in os.environ:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    troubles, model, report = [], tmp_path / "model", tmp_path / "report.html"

    def open_(data, options, **settings):
        polyad("fit", data, "-o", model, "--iterations", "30", *options.split())
        polyad("report", model, "-o", report)
        page = browser.new_page(**settings)
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("request", lambda sent: sent.url == report.as_uri() or troubles.append(sent))
        page.goto(report.as_uri())
        expect(page.locator("#fillers li").first).to_be_visible()
        return page, model

    yield open_
    assert troubles == []


@pytest.mark.parametrize(
    ("options", "by"),
    [("-r 20", "value"), ("-r 20", "association"), ("--model tucker -r 4,5,6", "value")],
)
def test_the_page_completes_as_the_command_does(open_report, options, by):
    page, model = open_report(SHIPPED, f"{options} --keep 60")
    page.locator("#slots input").nth(0).fill("TAKE")
    page.locator("#slots input").nth(1).fill("Congress")
    if by == "association":
        page.select_option("#by", by)
    fillers = polyad("complete", model, "take", "Congress", "_", "--top", "60", "--by", by)
    scale = 1
    if by == "value" and "tucker" not in options:
        scale = sum(filler["value"] for filler in fillers["results"])
    expected = {filler["label"]: filler[by] / scale for filler in fillers["results"]}
    shown = [item.split("\n") for item in page.locator("#fillers li").all_inner_texts()]
    assert len(shown) == 10
    assert expected[shown[0][0]] == pytest.approx(max(expected.values()), rel=0.02)
    for label, score in shown[:3]:
        assert float(score) == pytest.approx(expected[label], rel=0.06)


def test_the_keyboard_finds_a_word_on_a_dark_phone(open_report):
    phone = {"viewport": {"width": 340, "height": 700}, "color_scheme": "dark"}
    page, _ = open_report(SHIPPED, "-r 50", **phone)
    page.keyboard.press("/")
    page.keyboard.type("legislatoin")
    expect(page.locator("#found")).to_contain_text("There is no word")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#frames li.found bdi").first).to_have_text("legislation")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#frames li button").nth(1)).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"


def test_suggestions_finish_a_word_or_mend_it(open_report, tmp_path):
    counts = {"forum": 9, "farm": 7, "formal": 5, "form": 3, "from": 2, "zebra": 20}
    rows = "".join(f"{word}\tx\t{count}\n" for word, count in counts.items())
    (tmp_path / "a.tsv").write_text(f"word\tcontext\tcount\n{rows}")
    page, _ = open_report(tmp_path / "a.tsv", "-r 1")
    for typed, meant in {
        "For": ["forum", "formal", "form"],
        "fomr": ["form"],
        "formm": ["forum", "form", "farm", "formal", "from"],
        "ezbra": ["zebra"],
        "quux": [],
    }.items():
        page.fill("#search", typed)
        expect(page.locator("#found")).to_contain_text(f"There is no word “{typed}”")
        assert page.locator("#found .suggestion").all_inner_texts() == meant


def test_labels_stay_text(open_report, tmp_path):
    labels = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--", "a & b"]
    rows = "".join(f"{label}\t{label}\t2\n" for label in labels)
    (tmp_path / "a.tsv").write_text(f"<b>word</b>\tcontext\tcount\n{rows}")
    page, _ = open_report(tmp_path / "a.tsv", "-r 1")
    assert set(page.locator("#frames bdi").all_inner_texts()) == set(labels)
    assert page.locator("main img, main b").count() == 0
