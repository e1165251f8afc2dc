"""The page, in headless Chromium, driven over its DevTools pipe."""

import base64
import json
import os
import select
import shutil
import subprocess

import pytest

from specrun.report.html import page
from specrun.report.records import FindingRecord, MapRecord, ProblemRecord, SampleRecord

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--window-size=1400,900", "--remote-debugging-pipe"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
MARKUP = '</script><img src="x" onerror="document.title=1"><!-- $data ${x} \u2028'


class Browser:
    def __init__(self, folder):
        self.folder, self.events, self.count, self.unread, self.session = folder, [], 0, b"", {}
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *FLAGS]
        self.process = subprocess.Popen(
            [*command, f"--user-data-dir={folder / 'profile'}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.send(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            data = self.process.stdout.read(2**20)
            assert data, "Chromium has ended"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method, **params):
        self.count += 1
        message = {"id": self.count, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.count:
            pass
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, text):
        file = self.folder / f"{self.count}.html"
        file.write_text(text, encoding="utf-8")
        self.events.clear()
        self.send("Page.navigate", url=file.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.run("0")
        assert self.seen("Log.entryAdded") == []
        assert {each["request"]["url"] for each in self.seen("Network.requestWillBeSent")} <= {file.as_uri(), "data:,"}

    def run(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer and self.seen("Runtime.exceptionThrown") == [], answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)")

    def click(self, selector):
        self.run(f"document.querySelector({selector!r}).click()")

    def search(self, words):
        self.run("document.getElementById('search').select()")
        self.send("Input.insertText", text=words)

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def close(self):
        self.process.stdin.close()  # Chromium leaves when its pipe closes
        self.process.wait(60)
        self.process.stdout.close()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("browser"))
    yield opened
    opened.close()


@pytest.fixture
def small(browser, made):
    finding = FindingRecord("values", "out: 1 of 4 is wrong", error_map=MapRecord([2, 2], [[0, 0], [0, 1]]))
    failure = {"verdict": "failed", "findings": [finding], "kernel": "def divide(x): ..."}
    cases = [
        made.case(f"binary[{label}-{dtype}]", axes={"op": op, "dtype": dtype}, **failure if wrong else {})
        for label, op in (("add", "+"), ("div", "/"))
        for dtype in ("int8", "int16", "uint8")
        for wrong in [(op, dtype) == ("/", "int16")]
    ]
    browser.open(page(made.report(made.case("other", "skipped", file="specs/0.yaml", reason="no dot"), *cases)))
    return browser


def test_an_entry_is_a_grid_of_op_by_dtype_and_failing_ones_come_first(small):
    assert small.texts("section:first-child tr") == ["dtypeint8int16uint8", "+✓✓✓", "/✓✗✓"]
    assert small.texts("#verdicts button") == ["✗ 1 failed", "✓ 5 passed", "– 1 skipped"]  # noqa: RUF001


def test_a_failure_shows_its_message_its_kernel_and_where_the_errors_lie(small):
    small.click(".grid .passed")
    assert small.texts("#case h2") == ["passed specs/a.yaml::binary[add-int8]"]
    small.click(".grid .failed")
    assert small.texts("#case h3")[0] == "out: 1 of 4 is wrong"
    assert small.texts("#case .kernel") == ["def divide(x): ..."]
    pixels = small.run("[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 2, 2).data]")
    assert [pixels[start] > pixels[start + 1] for start in range(0, 16, 4)] == [False, False, False, True]


def test_filters(small):
    small.search("dtype=int8")
    assert small.texts("#count") == ["2 of 7 cases"]
    small.search("WRONG div")
    assert small.texts("tbody tr") == ["/✗"]
    small.search(" ")
    small.click("#verdicts .skipped")
    assert [text[:5] for text in small.texts("section h2")] == ["other"]
    small.run("const list = document.getElementById('file'); list.value = 'specs/a.yaml'; list.onchange()")
    assert small.texts("#count") == ["0 of 7 cases"]


def test_text_stays_text(browser, made):
    finding = FindingRecord(MARKUP, MARKUP, MARKUP, MARKUP, [SampleRecord([0], MARKUP, MARKUP)], [MARKUP], [MARKUP])
    fields = {"file": MARKUP, "reason": MARKUP, "kernel": MARKUP, "findings": [finding], "unchecked": [MARKUP]}
    case = made.case(MARKUP, "failed", axes={"op": MARKUP, "dtype": MARKUP, MARKUP: 1}, **fields)
    browser.open(page(made.report(case, device=MARKUP, complete=False, problems=[ProblemRecord(MARKUP, MARKUP)])))
    assert browser.run("[document.title, document.images.length, document.scripts.length]") == ["specrun report", 0, 2]
    assert browser.texts("#case .kernel") == browser.texts("tbody th") == [MARKUP]
    assert browser.texts(".alert b")[0] == "This report is incomplete"


@pytest.mark.parametrize("entries", [1, 200])
def test_twenty_thousand_cases_are_drawn_only_as_they_come_into_sight(entries, browser, made):
    cases = [
        made.case(
            f"e{n % entries}[{n}]", "failed", axes={"op": str(n // entries // 10), "dtype": str(n // entries % 10)}
        )
        for n in range(20_000)
    ]
    browser.open(page(made.report(*cases)))
    assert browser.texts("#count") == ["20,000 of 20,000 cases"]
    assert browser.run("document.querySelectorAll('*').length") < 8000
    browser.run("document.querySelector('section:last-of-type').scrollIntoView()")
    browser.run(
        "new Promise(function wait(done) {"
        " document.querySelector('section:last-of-type td') ? done() : setTimeout(wait, 20, done) })"
    )
    browser.click("main .more")
    assert browser.run("document.querySelectorAll('section, tbody tr').length") > 200
    browser.search("[19999]")
    assert browser.texts("#case h2") == [f"failed specs/a.yaml::e{19999 % entries}[19999]"]


def test_time_is_plotted_against_size_with_a_line_for_each_dtype(browser, made):
    cases = [
        made.case(
            f"scale[{index}-{size}]",
            axes={"dtype": dtype, "N": size},
            timings=[made.timing(*[size * (1 + index)] * 3, baseline=5 * size)],
        )
        for index, dtype in enumerate(("float16", MARKUP))
        for size in (1000, 10, 100)
    ]
    browser.open(page(made.report(*cases, command="bench")))
    legend = ["forward", "● dtype=float16", f"● dtype={MARKUP}", "○ dashed: baseline"]
    assert browser.texts(".plots figcaption *") == legend and browser.texts(".plots text")[-4:] == [
        "10",
        "100",
        "1000",
        "N",
    ]
    dots = browser.run(
        "[...document.querySelectorAll('.dot')].map((dot) => [dot.cx, dot.cy].map((at) => at.baseVal.value))"
    )
    (x0, y0), (x1, y1), (x2, y2), (x3, y3), *_ = dots
    assert x0 == x3 < x1 and y1 < y3 < y0  # the other dtype takes twice as long, and the next size ten times
    assert (x2 - x1, y2 - y1) == pytest.approx((x1 - x0, y1 - y0), abs=0.01)
    browser.run("document.querySelector('.dot').dispatchEvent(new MouseEvent('click'))")
    assert browser.texts("#case td")[:4] == ["forward", "10.0 us", "±0.0%", "50.0 us"]
    assert browser.texts("#case pre") == ["specrun bench 'specs/a.yaml::scale[0-10]'"]
