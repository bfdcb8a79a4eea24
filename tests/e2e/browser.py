"""Headless Chromium on a report's file. It is given no network, and Selenium downloads nothing."""

import contextlib
import os
import subprocess

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from recording import PROGRAM, environment

PATIENCE_S = 120
FLAGS = (
    "--headless=new",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
    "--window-size=1440,1040",
)
TABLE = """return [...document.querySelectorAll("#table tr")].map((row) =>
    [...row.cells].map((cell) => "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent))"""
PIXEL = """const [id, x, y] = arguments;
    const pixel = document.getElementById(id).getContext("2d").getImageData(x, y, 1, 1).data;
    return "#" + [...pixel.slice(0, 3)].map((value) => value.toString(16).padStart(2, "0")).join("")"""


def write_page(folder, *options):
    page = folder.with_name(f"{folder.name}-{len(options)}.html")
    command = [PROGRAM, "report", folder, "--format", "html", "-o", page, *options]
    subprocess.run(list(map(str, command)), check=True, env=environment())
    return page


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, path, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(path.resolve().as_uri() + fragment)
        self.wait_for("performance.getEntriesByName('drawn').length")
        return self.settle()

    def wait_for(self, expression):
        def holds(_):
            assert not (errors := self.errors()), errors
            return self.run(f"return {expression}")

        WebDriverWait(self.driver, PATIENCE_S, poll_frequency=0.02).until(holds)

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def settle(self):
        """Scrolling and resizing reach the page only with a later frame."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        self.wait_for("document.body.ariaBusy === 'false'")
        return self

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).get_property("textContent")

    def click(self, selector):
        self.find(selector).click()
        return self.settle()

    def press(self, *keys, on=None):
        if on:
            self.run("arguments[0].focus(); arguments[0].select?.()", self.find(on))
        ActionChains(self.driver).send_keys(*keys).perform()
        return self.settle()

    def mouse(self, canvas, x, y):
        """Actions that begin at a point of the canvas. Hand them to `perform`."""
        box = self.run("return arguments[0].getBoundingClientRect()", self.find(f"#{canvas}"))
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(box["x"] + x), round(box["y"] + y))
        actions.w3c_actions.key_action.pause()
        return actions

    def perform(self, actions):
        actions.perform()
        return self.settle()

    def table(self, name):
        """{first cell: {heading: value}}. Figures come unrounded, and times in nanoseconds."""
        self.driver.find_element(By.XPATH, f"//*[@role='tab'][.='{name}']").click()
        self.settle()
        headings, *rows = self.run(TABLE)
        return {row[0]: dict(zip(headings[1:], row[1:], strict=True)) for row in rows}

    def pixel(self, canvas, x, y):
        return self.run(PIXEL, canvas, round(x), round(y))


@contextlib.contextmanager
def chromium():
    os.environ |= {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
    try:
        driver.set_script_timeout(PATIENCE_S)
        yield Browser(driver)
    finally:
        driver.quit()
