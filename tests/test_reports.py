"""Every report in headless Chromium with the network off, on hostile IDs, names and levels."""

import pandas as pd
import pytest
from every_action import REGISTRATIONS, STUDIES, contents, example
from helpers import HOSTILE, export, run

REPORTS = [name for name, found in REGISTRATIONS.items() if found.kind != "method"]
OTHERS = [name for name, found in REGISTRATIONS.items() if found.kind == "method"]
STUDY, DISEASE = "<img src=x onerror=window.hacked=1> lab", "=2+2 <b>état"
# scikit-bio, which validates distance matrices for QIIME 2, cannot take quotes in their IDs.
SAMPLES = [name for name in HOSTILE if '"' not in name]


def hostile_example(action):
    counts, metadata = STUDIES.table.to_frame(), STUDIES.metadata
    samples = dict(zip(counts.index[3:], SAMPLES, strict=False))
    features = dict(zip(counts.sum().nlargest(len(HOSTILE)).index, HOSTILE, strict=True))
    levels = {"study-2": HOSTILE[0], "study-3": "NA", "study-4": "=1+1", "case": HOSTILE[1]}
    if "batch" not in REGISTRATIONS[action].example:
        levels["study-3"] = "None"  # Only a batch may be called NA.
    metadata = metadata.rename(index=samples).replace(levels)
    metadata[STUDY], metadata[DISEASE] = metadata["study"], metadata["disease"]
    arguments = example(action, counts.rename(index=samples, columns=features), metadata)
    renamed = {"batch": STUDY, "phenotype": DISEASE, "confounders": [STUDY]}
    return arguments | {role: name for role, name in renamed.items() if role in arguments}


@pytest.mark.parametrize("action", OTHERS)
def test_odd_ids_stay_as_they_are_in_every_output(action):
    results = run(action, **hostile_example(action))
    for result in results:
        result.validate()
    for found in contents(results).values():
        for ids in (found.index, found.columns):
            if "sample-01" in ids and action != "count_kmers":
                assert set(SAMPLES) <= set(ids)
            if "feature-01" in ids and len(ids) == STUDIES.table.shape[1]:
                assert set(HOSTILE) <= set(ids)


@pytest.fixture
def page(browser):
    context = browser.new_context(offline=True, accept_downloads=True)
    opened = context.new_page()
    opened.problems = []
    opened.on("pageerror", lambda error: opened.problems.append(str(error)))
    opened.on("console", lambda line: line.type == "error" and opened.problems.append(line.text))
    opened.on("request", lambda r: r.url.startswith("http") and opened.problems.append(r.url))
    yield opened
    context.close()


MARKS = ".scatterlayer .trace, .barlayer .point, .boxlayer .box, .heatmaplayer image"


@pytest.mark.parametrize("action", REPORTS)
def test_the_report_draws_works_and_keeps_text_as_text(action, page, tmp_path):
    arguments = hostile_example(action)
    if action in ("rle", "pc_covariate_heatmap"):
        arguments["corrected_table"] = run("clr", table=arguments["table"]).transformed_table
    folder = export(run(action, **arguments).visualization, tmp_path / "report")
    page.goto((folder / "index.html").as_uri())
    assert page.locator(".finding").inner_text().endswith(".")
    assert "nan" not in page.locator("main").inner_text().split()

    figures = page.locator("figure").all()
    assert figures
    for figure in figures:
        figure.locator(MARKS).first.wait_for(state="attached")
        for menu in figure.locator("select").all():
            for index in range(min(menu.locator("option").count(), 9)):
                menu.select_option(index=index)
                figure.locator(MARKS).first.wait_for(state="attached")
    for point in page.locator(".scatterlayer .point").all()[3:6]:
        point.hover(force=True)
    with page.expect_download() as saved:
        figures[0].get_by_text("Download SVG").click()
    assert "<svg" in saved.value.path().read_text()

    links = page.locator("a[download]").all()
    assert links
    for link in links:
        cells = pd.read_csv(folder / link.get_attribute("href"), sep="\t", header=None, dtype=str)
        assert not cells.stack().str.startswith("=").any()
    assert page.locator("main img, main b, .chart [style*='font-weight:bold']").count() == 0
    assert page.evaluate("window.hacked") is None
    assert page.problems == []
