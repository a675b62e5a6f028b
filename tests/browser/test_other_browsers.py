"""The explorer, a design and a cohort in Firefox and WebKit.

Playwright drives only its own builds of them, so this uses WebDriver: put geckodriver or
WebKitWebDriver on PATH, the latter with a display.
"""

import contextlib
import os
import shutil

import nbformat
import pytest
from selenium import webdriver
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.support.ui import Select, WebDriverWait

import tgp_widgets as tgp
from testbed.browser.lab import IMPORTS, PANEL
from tests.browser.test_counts import COHORT
from tests.browser.test_design import DESIGN
from tests.browser.test_hosts import ENZYME, write
from tgp_widgets._text import number


@pytest.fixture(params=["geckodriver", "WebKitWebDriver"])
def driver(request):
    is_firefox, path = request.param == "geckodriver", shutil.which(request.param)
    if not path or not (is_firefox or os.environ.get("DISPLAY")):
        pytest.skip(f"needs {request.param}")
    if is_firefox:
        options = webdriver.FirefoxOptions()
        options.add_argument("--headless")
        options.binary_location = shutil.which("firefox") or shutil.which("firefox-esr")
        found = webdriver.Firefox(options, webdriver.FirefoxService(path))
    else:
        found = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), webdriver.WebKitGTKService(path))
    found.set_window_size(1400, 1300)
    yield found
    found.quit()


class Notebook:
    """A notebook of one cell in JupyterLab, through WebDriver."""

    def __init__(self, driver, server, name):
        self.driver = driver
        self.server = server
        self.name = f"{driver.name}-{name}"

    def run(self, source):
        path = self.server.folder / f"{self.name}.ipynb"
        write(nbformat.v4.new_notebook(), f"{IMPORTS}\n{source}", path)
        where = f"lab/workspaces/{self.name}/tree/{path.name}"
        self.driver.get(f"{self.server.url}/{where}?token={self.server.token}")
        kernel = f"window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel?.status"
        self.until(lambda: self.driver.execute_script(f"return {kernel}") == "idle")
        self.driver.execute_script("jupyterapp.commands.execute('notebook:run-all-cells')")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def until(self, condition):
        redrawn = [NoSuchElementException, StaleElementReferenceException]
        WebDriverWait(self.driver, 120, ignored_exceptions=redrawn).until(lambda _: condition())

    def says(self, selector, text):
        self.until(lambda: text in self.find(selector).text)

    def shows(self, reading, text):
        self.until(lambda: self.find(f"[data-reading={reading}] output").text.startswith(text))

    def press(self, label):
        button = f"//*[contains(@class, 'jp-OutputArea')]//button[normalize-space()='{label}']"
        self.until(lambda: self.driver.find_element("xpath", button).is_enabled())
        self.driver.find_element("xpath", button).click()

    def close(self):
        if folder := os.environ.get("SCREENSHOTS"):
            self.driver.save_screenshot(f"{folder}/{self.name}.png")
        self.driver.execute_script(f"{PANEL}.sessionContext.shutdown()")


@pytest.fixture
def notebook(driver, server, request):
    with contextlib.closing(Notebook(driver, server, request.function.__name__)) as opened:
        yield opened


def test_menus_a_drag_and_a_click(notebook):
    find, driver = notebook.find, notebook.driver
    notebook.run(f"tgp.explore({ENZYME}, amplitude=20)")
    fit = eval(f"tgp.fit({ENZYME}, amplitude=20)", {"tgp": tgp})
    notebook.shows("delta", number(fit.delta))

    Select(find("[aria-label=Kernel]")).select_by_value("matern32")
    fit = fit.replace(kernel="matern32")
    notebook.shows("u_delta", number(fit.u_delta))
    drag = webdriver.ActionChains(driver).click_and_hold(find("[aria-label=Lengthscale]"))
    drag.move_by_offset(-20, 0).pause(0.3).move_by_offset(-20, 0).release().perform()
    notebook.until(lambda: not find("[aria-label='Lengthscale auto']").is_selected())
    notebook.until(lambda: find(".tgp-explorer").get_attribute("data-state") == "idle")
    pinned = float(find("[aria-label='Lengthscale value']").get_property("value"))
    notebook.shows("u_delta", number(fit.replace(lengthscale=pinned).u_delta))

    webdriver.ActionChains(driver).click(find("[data-panel=fit] .tgp-surface")).perform()
    notebook.says("[data-reading=chi2] output", " on 1,")


def test_a_design_steps_and_runs_to_its_target(notebook):
    notebook.run(DESIGN)
    notebook.says(".tgp-verdict", "Searching")
    notebook.press("Step")
    notebook.says(".tgp-readout", "16 runs, 1 batch")
    notebook.press("Run")
    notebook.says(".tgp-verdict", "Found: a = ")


def test_a_cohort_opens_the_group_that_is_chosen(notebook):
    notebook.run(COHORT)
    names = {}
    exec(IMPORTS + "\n" + COHORT.split("view =")[0], names)
    for who in ("bo", "di"):
        notebook.press(who)
        notebook.shows("delta", number(names["cohort"].table["delta"][who]))
