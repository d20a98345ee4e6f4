"""Each screen as a user meets it, on a live cluster. The last test kills a broker."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.testbed import Headrace, Topics
from benchmarks.testbed.chromium import QUIET_OPTIONS, chromium_path
from headrace.commands.access.changes import set_user
from tests.conftest import SETTINGS
from tests.console.clients import committed, write
from tests.console.shop import running_shop
from tests.security.secured import Secured

pytestmark = pytest.mark.browser

PATIENCE_MS = 30_000
GREEN, AMBER = "rgb(20, 117, 63)", "rgb(151, 88, 0)"
SCRIPT = "<script>window.hasRun = true</script><img src=x onerror='window.hasRun = true'>"


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    """A second cluster, which wants a password."""
    settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.enabled.mechanisms": "PLAIN", "super.users": "User:alice"}
    with Headrace(tmp_path_factory.mktemp("depot") / "data", settings=SETTINGS | settings) as cluster:
        Secured.operate(cluster, lambda client: set_user(client, "default", "alice", "alice"))
        Topics(cluster.bootstrap, "alice").create("orders-returned")
        yield cluster


@pytest.fixture(scope="module")
def shop(tmp_path_factory, depot):
    with running_shop(
        tmp_path_factory.mktemp("shop") / "data", {"console.clusters": f"depot={depot.console}"}
    ) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.fixture(scope="module")
def chromium(shop):
    """It comes after the clusters, whose set-up needs an event loop of its own."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=QUIET_OPTIONS)


@pytest.fixture
def page(chromium, shop, depot):
    """No script may fail, no page may break its own policy, and nothing may be loaded from elsewhere."""
    faults, urls = [], []
    with chromium.new_context(base_url=shop.console, viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert faults == []
    assert [url for url in urls if not url.startswith((shop.console, depot.console))] == []


def go(page, *links):
    page.goto("/")
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def row(page, text, table="table"):
    return page.locator(f"#{table} tbody tr", has_text=text)


def column(page, number):
    return page.locator(f"#table tbody td:nth-child({number})")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_overview_has_health_traffic_and_the_canary(page):
    go(page)

    expect(page.locator(".verdict")).to_contain_text("The cluster is healthy")
    expect(page.locator(".tile", has_text="Brokers live")).to_contain_text("3 of 3")
    expect(page.locator("figcaption").first).to_contain_text(re.compile(r"page-views [\d.]+ kB/s"))
    expect(row(page, "broker", "ctable")).to_have_count(3)
    expect(page.locator("#capacity")).to_contain_text(re.compile(r"3, with \d+ needed"))


def test_traffic_is_charted_by_topic_and_by_broker(page):
    go(page, "Traffic")
    expect(page.locator("#by-broker polyline")).to_have_count(2 * 3)

    page.get_by_label("Search topics").fill("pa")

    expect(page.locator("#by-topic figcaption").first.locator("span")).to_contain_text(["page-views", "payments"])
    expect(page.locator("#by-topic polyline")).to_have_count(2 * 2)


def test_brokers_show_their_place_and_who_follows_whom(page, shop):
    go(page, "Brokers")

    expect(column(page, 3)).to_have_text([each.setting("broker.rack") for each in shop.processes])
    expect(column(page, 4)).to_have_text([each.setting("internal.listener") for each in shop.processes])
    led = column(page, 5).first.inner_text()
    expect(page.locator("#follows tbody tr").first.locator("td")).to_have_text(["", led, led])
    page.get_by_role("link", name="2", exact=True).click()
    expect(row(page, "orders")).to_have_count(6)


def test_topics_sort_and_search(page):
    go(page, "Topics")
    expect(row(page, "archive")).to_contain_text("diskless")

    page.get_by_role("link", name="Topic", exact=True).click()
    expect(column(page, 1).first).to_have_text("shipments")
    page.get_by_role("searchbox").press_sequentially("ments")
    expect(column(page, 1)).to_have_text(["shipments", "payments"])
    page.get_by_role("link", name="payments").click()
    expect(column(page, 2)).to_have_text(["in sync"] * 3)
    page.get_by_role("link", name="Settings").click()
    expect(row(page, "min.insync.replicas")).to_contain_text("2")


def test_a_script_in_a_record_is_text_in_the_browser_and_in_its_live_tail(page, shop):
    config = {"bootstrap.servers": shop.bootstrap}
    write(config, "notes", [{"key": SCRIPT, "value": SCRIPT, "headers": {SCRIPT: SCRIPT}}, {"value": "plain"}])
    go(page, "Topics", "notes", "Messages")
    values = page.locator("#records .value")

    press(page, "Live tail")
    write(config, "notes", [{"value": f"live {SCRIPT}"}])
    expect(values).to_have_text([f"live {SCRIPT}", "plain", SCRIPT])
    values.last.click()

    expect(page.locator("details[open] :is(pre, dt, dd)")).to_have_text([SCRIPT] * 4)
    assert page.locator("#records :is(script, img)").count() == 0
    assert page.evaluate("window.hasRun") is None
    page.get_by_label("From").select_option("An offset")
    page.get_by_label("At", exact=True).fill("1")
    page.get_by_label("Containing").fill("<SCRIPT>")
    press(page, "Browse")
    expect(values).to_have_text([f"live {SCRIPT}"])


def test_a_record_is_produced_after_a_review(page):
    go(page, "Topics", "archive", "Produce")
    page.get_by_label("Key").fill("receipt")
    page.get_by_label("Value").fill(f"\n{SCRIPT}")

    press(page, "Review")
    page.get_by_role("link", name="Cancel").click()
    expect(page.get_by_label("Value")).to_have_value(f"\n{SCRIPT}")
    press(page, "Review")
    expect(page.locator("pre")).to_have_text(SCRIPT)
    press(page, "Write the record")

    expect(page.locator("#records .value")).to_have_text([SCRIPT])
    page.get_by_role("link", name="Its history").click()
    expect(row(page, "sent from the console")).to_contain_text("User:ANONYMOUS")


def test_groups_show_status_and_rebalances_and_a_stopped_one_is_reset(page, shop):
    go(page, "Groups")
    expect(row(page, "warehouse")).to_contain_text("stopped")
    expect(row(page, "billing")).to_contain_text("Stable")
    page.get_by_role("link", name="billing").click()
    expect(row(page, "member joined", "rtable").first).to_be_visible()
    expect(row(page, "billing", "mtable")).to_have_count(2)

    go(page, "Groups", "warehouse")
    page.locator("select[name=to]").select_option("An offset")
    page.get_by_label("At", exact=True).fill("2")
    press(page, "Review")
    expect(page.locator("tbody tr")).to_contain_text(["skips 2"] * 3)
    press(page, "Reset the offsets")

    expect(column(page, 4)).to_have_text(["2"] * 3)
    assert committed({"bootstrap.servers": shop.bootstrap}, "warehouse", "shipments", 3) == [2] * 3


def test_open_transactions_and_tenants_use_are_shown(page):
    go(page, "Transactions")
    expect(row(page, "checkout-7")).to_contain_text(re.compile(r"Ongoing.*ledger 0", re.DOTALL))

    page.get_by_role("link", name="Tenants").click()

    expect(row(page, "acme")).to_contain_text(re.compile(r"0 B/s\s+of 10 MB/s"))
    expect(row(page, "default")).to_contain_text(re.compile(r"[\d.]+ kB/s\s+of 200 kB/s.*22\s+of 25", re.DOTALL))


def test_topics_are_searched_across_clusters_after_a_login_at_the_other(page):
    go(page, "Clusters", "Log in to depot")
    page.get_by_label("User").fill("alice")
    page.get_by_label("Password").fill("alice")
    press(page, "Log in")

    page.get_by_role("searchbox").fill("order")
    expect(column(page, 2)).to_have_text(["shop", "depot"])
    page.get_by_role("link", name="orders-returned").click()
    page.get_by_label("User").fill("alice")
    page.get_by_label("Password").fill("alice")
    press(page, "Log in")

    expect(page.locator("h1")).to_have_text("Topics / orders-returned")
    press(page, "Log out")
    expect(page.locator("h1")).to_have_text("Log in to local")


def test_a_killed_broker_changes_the_isr_and_its_cause_on_an_open_page(page, shop):
    go(page, "Topics", "payments")
    states, victim = column(page, 2), shop.processes[2]
    expect(states).to_have_text(["in sync"] * 3)
    expect(states.first.locator(".badge")).to_have_css("color", GREEN)

    shop.kill(victim.name)

    expect(states).to_have_text(["under-replicated"] * 3)
    expect(states.first.locator(".badge")).to_have_css("color", AMBER)
    expect(page.locator(".replica.out")).to_have_text(["3 out"] * 3)
    expect(column(page, 7)).to_have_text([re.compile("(process gone|session expired), node 3")] * 3)
    page.get_by_role("link", name="Its history").click()
    expect(row(page, "leader moved 3")).to_contain_text("node 3")
    go(page)
    expect(page.locator(".verdict")).to_contain_text(re.compile(r"Broker 3 at \S+ is down"))

    go(page, "Topics", "payments")
    shop.restart(victim.name)
    expect(states).to_have_text(["in sync"] * 3)
    expect(column(page, 7)).to_have_text([re.compile("replica caught up|preferred election")] * 3)
