"""Uses the console in headless Chromium, as a person would. `real_console.rs` sets the scene.

The first argument names a scenario, and the others are its parameters. At a `cue` the test
changes something behind the browser's back.
"""

import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from isolation import isolate
from playwright.sync_api import expect, sync_playwright

# Only a hang takes this long, and it ends before the test gives up on this script.
DEADLINE_MILLIS = 300_000
FLAGS = ["--disable-background-networking", "--no-proxy-server"]


def cue(name):
    print(f"cue: {name}", flush=True)
    input()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def step(page, address):
    return page.get_by_role("listitem").filter(has_text=address)


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def expect_as_text(page, markup):
    expect(page.get_by_text(markup).first).to_be_visible()
    expect(page.locator("main").locator("img, script, b")).to_have_count(0)


def deployed(page, url, reader, approver, markup):
    page.goto(url)
    log_in(page, "no-such-token")
    expect(page.get_by_role("alert")).to_contain_text("token")

    log_in(page, reader)
    page.get_by_role("table").get_by_role("link", name="web").click()
    machine = page.get_by_role("row").filter(has=button(page, "web-0"))
    expect(machine).to_contain_text("192.0.2.")
    expect_as_text(page, markup)
    expect(button(page, "Plan now")).to_have_count(0)
    page.get_by_label("Filter resources").fill("web-1")
    expect(machine).to_have_count(0)
    page.reload()
    expect(button(page, "web-1")).to_be_visible()
    expect(machine).to_have_count(0)

    cue("send an event")
    link(page, "Review").click()
    expect(page.get_by_text("Your token may not approve.")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)
    resized = page.get_by_role("article").filter(has_text="proxmox_vm_qemu.web[0]")
    expect(resized).to_contain_text(re.compile(r"memory1024 → 2048restart"))
    expect_as_text(page, markup)

    button(page, "Log out").click()
    log_in(page, approver)
    expect(button(page, "Approve")).to_be_visible()
    ask_from_another_origin(page)
    cue("check that nothing has run")

    button(page, "Approve").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Rolling back")
    expect(step(page, "proxmox_vm_qemu.web[2]")).to_contain_text("removing")
    expect(step(page, "proxmox_vm_qemu.web[2]")).to_contain_text("simulated failure")
    cue("let the undo finish")
    expect(page.get_by_role("status")).to_have_text("Rolled back")
    address = step(page, "netbox_available_ip_address.web[2]")
    expect(address).to_contain_text("removed")
    expect(address.locator("rect.good")).to_have_count(1)
    expect(address.locator("rect.undo")).to_have_count(1)

    page.get_by_role("heading", level=1).get_by_role("link").click()
    latest = page.get_by_role("row").filter(has_text="Rolled back")
    expect(latest).to_contain_text(re.compile("trigger scale.*on-call"))

    lost = page.get_by_text("The gateway has not answered")
    cue("kill the gateway")
    expect(lost).to_be_visible()
    cue("start the gateway")
    expect(lost).to_have_count(0)
    expect(latest).to_be_visible()


def ask_from_another_origin(console):
    """Another port of the same host is the same site, so its requests carry the cookie."""

    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    plan = console.url.replace("/#/", "/v1/")
    known = console.evaluate("url => fetch(url).then(reply => reply.json())", plan)
    host = urlsplit(plan).hostname
    server = ThreadingHTTPServer((host, 0), Blank)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    other = console.context.new_page()
    post = """([action, hash]) => {
        const form = Object.assign(document.createElement("form"), {action, method: "post", enctype: "text/plain"});
        form.append(Object.assign(document.createElement("input"), {name: `{"hash":"${hash}","`, value: '":0}'}));
        document.body.append(form);
        form.submit();
    }"""
    for decision in ["approve", "reject"]:
        other.goto(f"http://{host}:{server.server_port}/")
        with other.expect_response(f"{plan}/{decision}") as reply:
            other.evaluate(post, [f"{plan}/{decision}", known["hash"]])
        assert "cookie" in reply.value.request.all_headers()
        assert reply.value.status == 403, reply.value.status
        other.wait_for_url(f"{plan}/{decision}")
    other.close()


def local(page, url):
    page.goto(url)
    button(page, "Plan now").click()
    button(page, "Reject").click()
    expect(page.get_by_text("Rejected", exact=True)).to_be_visible()
    page.go_back()
    button(page, "Plan now").click()
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_have_text("Committed")
    assert "login" not in page.url
    page.get_by_role("navigation", name="Stacks").get_by_role("link").click()
    expect(button(page, "web-1")).to_be_visible()

    cue("pause a run")
    link(page, "Open run").click()
    expect(page.get_by_role("status")).to_have_text("Paused")
    page.on("dialog", lambda question: question.accept())
    button(page, "Roll back").click()
    expect(page.get_by_role("status")).to_have_text("Rolled back")

    cue("kill an apply")
    page.get_by_role("heading", level=1).get_by_role("link").click()
    link(page, "Applying").click()
    expect(page.get_by_text("Nothing drives this run any more.")).to_be_visible()
    button(page, "Roll back").click()
    expect(page.get_by_role("status")).to_have_text("Rolled back")

    stranger = page.context.browser.new_page()
    stranger.goto(url)
    expect(stranger.get_by_role("alert")).to_contain_text("token")


def watch_for_faults(page, url):
    faults = []
    origin = urlsplit(url).netloc

    def on_request(request):
        if urlsplit(request.url).netloc != origin:
            faults.append(f"a request to {request.url}")

    page.on("request", on_request)
    page.on("requestfailed", lambda request: print(request.url, request.failure, flush=True))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.expose_function("violated", lambda directive: faults.append(f"a violation of {directive}"))
    page.add_init_script('addEventListener("securitypolicyviolation", it => violated(it.violatedDirective))')
    return faults


def main(scenario, url, *parameters):
    isolate(urlsplit(url).hostname, urlsplit(url).port)
    expect.set_options(timeout=DEADLINE_MILLIS)
    with sync_playwright() as playwright:
        chromium = os.environ["UNDERPIN_TEST_CHROMIUM"]
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=DEADLINE_MILLIS)
        context = browser.new_context()
        context.set_default_timeout(DEADLINE_MILLIS)
        page = context.new_page()
        faults = watch_for_faults(page, url)
        try:
            {"deployed": deployed, "local": local}[scenario](page, url, *parameters)
        finally:
            print(page.url, page.inner_text("body"), *faults, sep="\n")
        assert not faults


if __name__ == "__main__":
    main(*sys.argv[1:])
