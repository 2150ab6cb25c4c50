"""The console, in headless Chromium."""

import os
import shutil
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
VIEWS = ("try", "examples", "labels", "review", "history")
BREAD = "How do I bake bread?"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, server, collection="", view="try"):
        self.driver.get("about:blank")
        self.driver.get(f"{server.url}/#{urlencode({'collection': collection, 'view': view})}")

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text="", then=None):
        """The first such element that holds `text`, once there is one."""
        script = (
            "return [...document.querySelectorAll(arguments[0])]"
            ".find((node) => node.textContent.includes(arguments[1]))"
        )

        def attempt(driver):
            if (node := driver.execute_script(script, selector, text)) and then:
                then(node)
            return node

        wait = WebDriverWait(self.driver, 60, 0.02, [StaleElementReferenceException])
        return wait.until(attempt, f"no {selector} with {text!r}")

    def click(self, text, selector="button"):
        self.find(selector, text, lambda node: node.click())

    def type(self, selector, *keys):
        self.find(selector, then=lambda node: node.send_keys(*keys))

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in (*FLAGS.split(), profile, "--window-size=1200,1000", *["--no-sandbox"] * as_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may break the Content-Security-Policy."""
    yield Page(browser)
    severe = [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]
    assert [line for line in severe if line["source"] != "network"] == []


def labels_of(collection, text):
    return [example.labels for example in collection.export() if example.text == text]


def test_an_answer_follows_typing_and_one_click_corrects_it(page, server, fresh):
    collection = fresh(name="..")
    page.open(server, collection.name)
    page.type("textarea", BREAD)
    page.find(".verdict", "None of these")
    page.find(".answer[aria-busy=false]")
    page.click("privacy", ".choice")
    page.find(".verdict", "privacy")
    page.find(".neighbors li:first-child", BREAD)
    page.type(".label-field input", "recipes", Keys.ENTER)
    page.find(".verdict", "recipes")
    assert labels_of(collection, BREAD) == [("recipes",)]
    page.click("Undo")
    page.find(".verdict", "privacy")


def test_a_filter_goes_with_both_the_answer_and_the_correction(page, server, fresh):
    tenants = [{"tenant": tenant} for tenant in "aabb"]
    collection = fresh(
        [BREAD, "my invoice"] * 2, ["food", "bills", "meal", "fee"], metadata=tenants
    )
    page.open(server, collection.name)
    page.type(".filter", "tenant")
    page.type("textarea", BREAD)
    page.find(".problem", "key=value")
    page.type(".filter", " = b")
    page.find(".answer[aria-busy=false] .verdict", "meal")
    assert "food" not in page.find(".neighbors").text
    page.click("fee", ".choice")
    page.find(".verdict", "fee")
    assert sorted(labels_of(collection, BREAD)) == [("fee",), ("food",)]


def test_examples_are_searched_added_changed_and_deleted(page, server, fresh):
    collection = fresh()
    page.open(server, collection.name, "examples")
    page.click("Next")
    page.find(".pager", "26")
    page.click("Add example")
    page.press(BREAD, Keys.TAB, "recipes", Keys.ENTER)
    page.find(".toast", "Added")
    page.type("[type=search]", "BAKE")
    page.find(".pager", "of 1")
    page.find("[aria-busy=false] .examples")
    page.click("Edit")
    page.press(Keys.END, "!", Keys.TAB, "baking", Keys.ENTER)
    page.find(".examples .chip", "baking")
    assert labels_of(collection, f"{BREAD}!") == [("baking",)]
    page.click("Delete")
    page.find("main", "No example matches")
    page.click("history", "nav a")
    page.click("Undo", ".history button")
    page.find(".undone", "remove")
    assert labels_of(collection, f"{BREAD}!") == [("baking",)]


def test_labels_show_their_counts_and_the_thresholds_cost(page, server):
    info = server.store["support"].info()
    page.open(server, "support", "labels")
    assert str(info.labels["refund"]) in page.find(".counts li", "refund").text
    page.find(".stat", f"{info.rejection.threshold:.3f}")
    page.type("[type=range]", Keys.END)
    page.find(".stat", f"{100 * min(cost.kept for cost in info.rejection.trade_off):.1f}%")
    page.find("pre", "ilk calibrate support --keep")


def test_several_labels_a_text(page, server, fresh):
    collection = fresh([BREAD, "my invoice"], [["a, b"], ["billing", "mail"]])
    page.open(server, collection.name)
    page.type("textarea", BREAD)
    page.find(".verdict", "a, b")
    page.find(".answer[aria-busy=false]")
    page.click("mail", ".choice")
    page.find(".verdict", "mail")
    assert labels_of(collection, BREAD) == [("a, b", "mail")]
    page.click("examples", "nav a")
    page.click("", "[aria-label='Edit example 1']")
    page.click("mail", "button.chip")
    page.press("x", Keys.ENTER, "y", Keys.ENTER, Keys.ENTER)
    page.find(".toast", "Saved.")
    assert labels_of(collection, BREAD) == [("a, b", "x", "y")]


def test_suspects_are_accepted_changed_and_skipped_by_keyboard(page, server, fresh):
    collection = fresh()
    wrong = collection.browse(label="refund", containing="refund", limit=4).examples
    collection.relabel([example.id for example in wrong], to="privacy")
    page.open(server, collection.name, "review")
    page.click("Audit")
    page.find(".progress", "1 of")
    steps = [("s", "privacy"), ("a", "refund"), (["c", "other", Keys.ENTER], "other")]
    for place, (keys, label) in enumerate(steps, 1):
        text = page.find("blockquote").text
        page.press(*keys)
        page.find(".queue", f"{place + 1} of")
        assert labels_of(collection, text) == [(label,)]


def test_a_cluster_in_pasted_traffic_becomes_a_label(page, server, fresh, sample):
    collection = fresh()
    traffic = [text for text, label in zip(*sample, strict=True) if label == "damaged_item"]
    page.open(server, collection.name, "review")
    page.click("New traffic")
    page.driver.execute_script(
        "arguments[0].value = arguments[1]", page.find("textarea"), "\n".join(traffic)
    )
    page.click("Discover")
    page.find(".progress", "A label may be missing")
    left_out, *ticked = [node.get_attribute("textContent") for node in page.all(".ticks .text")]
    page.click(left_out, ".ticks label")
    page.press("c", "damage", Keys.ENTER)
    page.find(".progress", "2 of")
    assert {example.text for example in collection.browse(label="damage").examples} == set(ticked)
    page.click("Undo")
    page.find(".progress", "1 of")
    assert "damage" not in collection.summary().labels


def test_stored_html_stays_text_and_fits_a_phone(page, server, fresh):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script>" + "w" * 90
    collection = fresh(
        [markup, "plain"],
        [markup, "b"],
        ids=[markup, "2"],
        metadata=[{markup: markup}, {}],
        name=markup,
    )
    collection.relabel(labels=["b"], to=f"{markup}2")
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page.open(server, markup)
    page.click("<img", ".starters button")
    for view, selector in zip(
        VIEWS, (".neighbors", ".examples", ".counts", None, ".history"), strict=True
    ):
        page.click(view, "nav a")
        page.find(selector or ".switch", markup if selector else "")
        assert page.all("main img, main script") == []
        assert page.driver.execute_script("return document.documentElement.scrollWidth") <= 360
    page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert "default-src 'none'" in server.http.get("/").headers["content-security-policy"]


def test_it_asks_for_a_key_and_offers_no_edits_to_a_reader(page, keyed):
    page.open(keyed, "support", "examples")
    page.type("[type=password]", "wrong", Keys.ENTER)
    page.find(".problem", "wrong")
    page.type("[type=password]", "read-secret", Keys.ENTER)
    page.find("#access", "read-only")
    page.find(".examples li")
    assert page.all(".actions, .primary") == []
    page.click("Forget key")
    page.type("[type=password]", "edit-secret", Keys.ENTER)
    assert page.find(".actions", "Edit")


def test_an_empty_store_says_how_to_begin(page, serve, store):
    page.open(serve(store))
    page.find("pre", "ilk demo")
    assert not store.path.exists()
    store.build("first", [BREAD])
    page.click("Look again")
    page.find(".starters", BREAD)
