"""Checking a page with axe-core."""

from axe_playwright_python.sync_playwright import Axe

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


def serious_findings(page):
    """Return each serious or critical finding on the page as it now stands, as a line of text."""
    return [
        f"{rule['id']}: {node['html'][:200]} {node['failureSummary']}"
        for rule in Axe().run(page).response["violations"]
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


def scrolls_sideways(page):
    main = page.get_by_test_id("stMain")
    return main.evaluate("(main) => main.scrollWidth > main.clientWidth")
