"""The page, in a real browser that has no network."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from agent.answerers.exchange import Message, ModelOptions, Reply
from agent.store.records import Review
from sandbox.brief import Flaw
from sandbox.verdict import Diagnostic, Finding, KernelTime, TrialResult
from tests.agent.scripted_judges import verdict_of
from tests.agent.stored_runs import draft, finished, follow_up, save, timed
from tests.agent.stories import tried

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFF_THE_NETWORK = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic", "--no-proxy-server"]
PATIENCE_MS = 60_000
MARKUP = '"\'></pre></title></template></script><!--<u id="injected">{{ 7 * 7 }}&amp;'
CODE = (
    'SOURCE = """\n__global__ void add() { /* one\n two */ int n = 1; }\n"""\nclass ModelNew: ...\n'
)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", *OFF_THE_NETWORK]
        )


@pytest.fixture
def report(agent, browser):
    """Opens the report. Any error in the page, or request for anything else, fails the test."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(PATIENCE_MS)
    address = Path("report.html").resolve().as_uri()
    troubles, requests = [], []
    page.on("pageerror", troubles.append)
    page.on("console", troubles.append)
    page.on("request", lambda request: requests.append(request.url))

    def open_(*transcripts):
        save(*transcripts)
        agent("report", "-o", "report.html")
        page.goto(address)
        return page

    yield open_
    page.close()
    assert troubles == []
    assert {url.partition("#")[0] for url in requests if not url.startswith("data:")} == {address}


def open_tab(page, name):
    page.locator(".tabs a", has_text=name).click()
    pane = page.locator(f"[data-tab={name}]")
    pane.wait_for()
    return pane


def test_a_run_opens_on_its_winner_with_code_diff_reply_and_prompt(report):
    mended = CODE.replace("n = 1", "n = 2")
    page = report(
        finished(
            tried(1, "compile_error", code=CODE),
            tried(1, "mismatch"),
            timed(2, 2.0, parent=1, code=mended, messages=follow_up("It does not build.")),
        )
    )
    expect(page.locator("#runs .speedup")).to_have_text("5\N{MULTIPLICATION SIGN}")
    expect(page.locator("#failures")).to_contain_text("compile_error 1 runtime_error 0")
    best, floor = (page.locator(f"#runs {each}").bounding_box() for each in (".best", ".floor"))
    assert page.locator("#runs .eager").bounding_box()["x"] < best["x"] < floor["x"] - best["width"]

    page.click("#runs a")
    expect(page.locator("article h2")).to_contain_text("Attempt 3")
    expect(page.locator("nav b")).to_have_text(["1", "3", "2"])
    code = open_tab(page, "Code")
    assert code.locator("pre").text_content() == mended.rstrip()
    expect(code.locator(".keyword")).to_have_text(["__global__", "class"])
    expect(code.locator(".comment")).to_have_text(["/* one", "two */"])
    expect(open_tab(page, "Diff").locator(".added")).to_contain_text("n = 2")
    expect(open_tab(page, "Reply")).to_contain_text("My plan.")
    expect(open_tab(page, "Prompt")).to_contain_text("It does not build.")

    page.click("article h2 a")
    expect(page.locator("article h2")).to_contain_text("Attempt 1")
    expect(open_tab(page, "Analysis")).to_contain_text("line 7: tile is undefined")
    page.reload()
    expect(page.locator("article")).to_contain_text("tile is undefined")
    page.click("text=All runs")
    expect(page.locator("#runs")).to_be_visible()


def test_text_from_a_model_or_a_problem_stays_text(report):
    verdict = verdict_of(
        "ok",
        summary=MARKUP,
        output=MARKUP,
        diagnostics=(Diagnostic(message=MARKUP, source=MARKUP),),
        findings=(Finding(kind=MARKUP, text=f"\u202e{MARKUP}"),),
        kernels=(KernelTime(name=MARKUP, time_ms=1, launches=1, own=True),),
        trials=(TrialResult(name=MARKUP, outcome="skipped", text=MARKUP),),
    )
    texts = dict.fromkeys(("strategy", "code", "review"), MARKUP)
    said = {
        "messages": (Message(role="user", content=MARKUP),),
        "reply": Reply(content=MARKUP, reasoning=MARKUP),
    }
    told = finished(
        tried(1, "mismatch"),
        tried(2, 1.0, parent=1, verdict=verdict, **texts, **said),
        name=MARKUP,
        suite=MARKUP,
        card=MARKUP,
        run={"author": ModelOptions(model=MARKUP), "reason": MARKUP},
    )
    page = report(told.holding(Review(run=told.run.id, number=1, round=2, advice=MARKUP)))
    expect(page.locator("#runs a")).to_have_text(MARKUP)
    page.click("#runs a")
    expect(page.locator("#run h1")).to_have_text(MARKUP)
    expect(page.locator("article")).to_contain_text("\\u202e")
    for name in ("Code", "Diff", "Reply", "Prompt", "Analysis"):
        expect(open_tab(page, name)).to_contain_text(MARKUP)
        assert page.locator("u, #injected").count() == 0


def test_runs_with_little_in_them_open_too(report):
    unanswered = tried(1, 1.0, reply=None, code=None, verdict=None)
    runs = {
        "def get_inputs": finished(name="broken", run={"state": "failed", "brief": None}),
        "No reply yet.": finished(unanswered, name="waiting", run={"state": "waiting"}),
        "gives zeros": finished(
            draft(1e-6), flaws=(Flaw(kind="constant", text="It gives zeros."),)
        ),
    }
    page = report(*runs.values())
    for text, each in runs.items():
        page.click(f"#runs a[href='#{each.run.id}']")
        expect(page.locator("#run")).to_contain_text(text)
        page.go_back()


def test_250_problems_can_be_filtered_sorted_and_opened(report):
    page = report(*(finished(timed(1, 1 + n / 10), name=f"{n}_Layer") for n in range(1, 251)))
    shown = page.locator("#runs tbody tr:visible a")
    expect(shown).to_have_count(15)
    expect(shown.first).to_have_text("1_Layer")
    page.click("[data-sort=speedup]")
    expect(shown.first).to_have_text("250_Layer")
    page.click("text=Show all 250")
    expect(shown).to_have_count(250)
    page.fill("#filter", "137_layer")
    expect(shown).to_have_count(1)
    shown.click()
    expect(page.locator("#run h1")).to_have_text("137_Layer")
