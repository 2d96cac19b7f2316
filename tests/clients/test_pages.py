"""The pages at /ui, in headless Chromium. With GLUESTORE_SCREENSHOTS=FOLDER each view is also saved there."""

import datetime
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import boto3
import pytest
from conftest import PROGRAM, serving
from playwright.sync_api import expect, sync_playwright

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;/../?#"
DATABASE, TABLE = f"d{MARKUP}", f"t{MARKUP}"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        assert program, "these tests need Chromium or Chrome on the PATH"
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    """Fails the test if a page breaks its policy, opens a dialog or asks another host for anything."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def look(page, name):
    """Checks the view for injected markup, and on a narrow screen."""
    assert page.locator("img, script").count() == 0
    folder = os.environ.get("GLUESTORE_SCREENSHOTS")
    for width, scheme in [(380, "dark"), (1200, "light")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        if folder:
            page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
        assert page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth"), name


def follow(page, name, nth=0):
    page.get_by_role("link", name=name, exact=True).nth(nth).click()


def run(folder, *words):
    subprocess.run([PROGRAM, *words], cwd=folder, capture_output=True, check=words[0] != "audit")


def fill(glue):
    def table(id_type, *more):
        nested = {"Name": "buyer", "Type": "struct<name:string,homes:array<struct<city:string>>>"}
        columns = [
            {"Name": "id", "Type": id_type, "Comment": MARKUP, "Parameters": {"pwd": f"hunter2-{id_type}"}},
            nested,
            *more,
        ]
        return {
            "Name": TABLE,
            "Description": MARKUP,
            "Parameters": {MARKUP: MARKUP, "db.password": f"hunter2-{id_type}"},
            "PartitionKeys": [{"Name": "dt", "Type": "date"}, {"Name": "region", "Type": "string"}],
            "StorageDescriptor": {"Columns": columns, "Location": "s3://lake/t"},
        }

    glue.create_database(DatabaseInput={"Name": DATABASE, "Description": MARKUP})
    glue.create_table(DatabaseName=DATABASE, TableInput=table("bigint", {"Name": "legacy", "Type": "int"}))
    days = [datetime.date(2026, 7, 1) + datetime.timedelta(day) for day in range(41) if day != 17]
    partitions = [{"Values": [str(day), region]} for day in days for region in ("eu", MARKUP)]
    glue.batch_create_partition(DatabaseName=DATABASE, TableName=TABLE, PartitionInputList=partitions)
    glue.update_table(DatabaseName=DATABASE, TableInput=table("string", {"Name": "note", "Type": "string"}))
    least = {"UnscaledValue": b"\xff\x85", "Scale": 2}
    data = {"DecimalColumnStatisticsData": {"MinimumValue": least, "NumberOfNulls": 0, "NumberOfDistinctValues": 4321}}
    statistics = {"ColumnName": "id", "ColumnType": "decimal", "AnalyzedTime": 1790000000}
    glue.update_column_statistics_for_table(
        DatabaseName=DATABASE,
        TableName=TABLE,
        ColumnStatisticsList=[statistics | {"StatisticsData": {"Type": "DECIMAL", **data}}],
    )


def test_a_walk_from_the_front_page(page, tmp_path):
    main = page.locator("main")
    with serving(tmp_path) as (_, url):
        assert "default-src 'none'" in page.goto(f"{url}/ui").headers["content-security-policy"]
        expect(main).to_contain_text("gluestore import FILE")
        look(page, "empty")
        glue = boto3.Session().client("glue", endpoint_url=url)
        run(tmp_path, "import", EXAMPLES / "lake.json")
        fill(glue)
        run(tmp_path, "label", "before-review", "3")
        page.reload()
        look(page, "front")

        page.get_by_label("Search").fill("onerror")
        page.keyboard.press("Enter")
        expect(page.locator("tbody a")).to_have_text([f"{DATABASE}.{TABLE}"])
        look(page, "search")
        page.get_by_label("Search").fill("hunter2")
        page.keyboard.press("Enter")
        expect(main).to_contain_text("no table to show")
        page.goto(f"{url}/ui/tables?db=lake&format=view")
        expect(page.locator("tbody .badge")).to_have_text(["view"])
        page.goto(f"{url}/ui/tables?db=lake")
        look(page, "database")

        follow(page, "gluestore")
        follow(page, DATABASE)
        follow(page, TABLE)
        expect(page.locator("h1")).to_have_text(TABLE)
        expect(main).to_contain_text("-1.23")
        expect(main).not_to_contain_text("hunter2")
        for summary in page.locator("summary").all():
            summary.press("Enter")
        expect(page.get_by_text("city", exact=True)).to_be_visible()
        look(page, "table")

        follow(page, "Partitions")
        expect(page.locator(".missing")).to_have_text("Missing: 2026-07-18")
        expect(page.locator("tbody tr")).to_have_count(50)
        follow(page, "Next page")
        expect(page.locator("tbody tr")).to_have_count(30)
        page.get_by_label("Filter").fill("dt >= '2026-07-15' AND regoin = 'eu'")
        page.keyboard.press("Enter")
        expect(page.locator("mark")).to_have_text("regoin")
        look(page, "bad-filter")
        page.get_by_label("Filter").fill("dt >= '2026-07-15' AND region = 'eu'")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("26 of 80 partitions · plan:")
        look(page, "partitions")

        follow(page, "Versions")
        look(page, "versions")
        follow(page, "Compare with 0")
        expect(page.locator("tr", has=page.locator(".bad"))).to_contain_text(["column legacy", "column id"])
        expect(main).to_contain_text("db.password")
        expect(main).not_to_contain_text("hunter2")
        look(page, "compare")

        follow(page, "History")
        look(page, "history")
        follow(page, "Changes", 1)
        expect(page.locator(".change")).to_contain_text("breaking")
        look(page, "changes")

        page.get_by_label("As of").fill("before-review")
        page.keyboard.press("Enter")
        follow(page, "gluestore")
        follow(page, DATABASE)
        follow(page, TABLE)
        expect(page.locator(".past")).to_contain_text("commit 3")
        expect(main).to_contain_text("legacy")
        look(page, "past")

        glue.delete_table(DatabaseName=DATABASE, Name=TABLE)
        follow(page, "Back to the latest")
        look(page, "deleted")
        run(tmp_path, *shlex.split(page.locator("pre").inner_text())[1:])
        page.reload()
        expect(main).to_contain_text("Fingerprint")


def test_the_audit_the_registry_and_the_storage(page, tmp_path):
    run(tmp_path, "import", EXAMPLES / "lake.json")
    run(tmp_path, "model", "import")
    (tmp_path / "drifted.json").write_text((EXAMPLES / "lake.json").read_text().replace('"bigint"', '"string"'))
    run(tmp_path, "audit", "drifted.json")
    with serving(tmp_path) as (_, url):
        fields = [{"name": "id", "type": "long", "doc": MARKUP}]
        boto3.Session().client("glue", endpoint_url=url).create_schema(
            SchemaName="orders",
            DataFormat="AVRO",
            Compatibility="BACKWARD",
            SchemaDefinition=json.dumps({"type": "record", "name": "Order", "fields": fields}),
        )
        page.goto(f"{url}/ui/")
        for link, shown in [
            ("Audit", "field-type-drift"),
            ("Schemas", "AVRO"),
            ("orders", MARKUP),
            ("Storage", "partitions"),
        ]:
            follow(page, link)
            expect(page.locator("main")).to_contain_text(shown)
            look(page, link.lower())
        run(tmp_path, "audit")
        follow(page, "Audit")
        expect(page.locator("main")).to_contain_text("Errors (0)")
        expect(page.locator("main")).not_to_contain_text("field-type-drift")
        for path, status in [("nothing", 404), ("?at=99", 404), ("table?db=lake&table=no", 404), ("?at=1x", 400)]:
            assert page.goto(f"{url}/ui/{path}").status == status
        look(page, "failure")


def test_a_visitor_signs_in_and_sees_what_its_policies_allow(page, tmp_path):
    run(tmp_path, "import", EXAMPLES / "lake.json")
    run(tmp_path, "sql", "ALTER TABLE raw.countries ADD COLUMNS (margin int)")
    with serving(tmp_path, "--auth", EXAMPLES / "principals.json") as (_, url):
        page.goto(f"{url}/ui/tables?db=lake")
        for secret in ["wrong", "change-this-too"]:
            expect(page.locator("h1")).to_contain_text("Sign in")
            look(page, "sign-in")
            page.get_by_label("Access key ID").fill("analyst")
            page.get_by_label("Secret access key").fill(secret)
            page.keyboard.press("Enter")
            page.wait_for_load_state()
        expect(page.locator("tbody")).to_contain_text("events")
        for path in ["", "tables?db=lake", "tables?q=", "history", "changes?from=0", "changes?from=1", "?at=1"]:
            assert page.goto(f"{url}/ui/{path}").status == 200
            assert not {"orders", "raw", "margin"} & set(page.locator("main").inner_text().replace(".", " ").split()), (
                path
            )
        for view in ["table", "partitions", "versions", "history", "compare", "changes"]:
            assert page.goto(f"{url}/ui/{view}?db=lake&table=orders&from=0").status == 403, view
        for path in ["audit", "storage", "schemas", "tables?db=raw", "?account=000000000000"]:
            assert page.goto(f"{url}/ui/{path}").status == 403, path
        run(tmp_path, "rename", "lake.events", "raw.events")
        run(tmp_path, "sql", "ALTER TABLE raw.events ADD COLUMNS (margin int)")
        for path in ["changes?from=4&to=2", "changes?from=2&to=4"]:
            assert page.goto(f"{url}/ui/{path}").status == 200
            assert "margin" not in page.locator("main").inner_text(), path
        cookies = page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        page.context.add_cookies(cookies)
        page.goto(f"{url}/ui/")
        expect(page.locator("h1")).to_contain_text("Sign in")


def test_links_lead_on_after_a_rename_and_through_a_resource_link(page, tmp_path):
    run(tmp_path, "import", EXAMPLES / "lake.json")
    run(tmp_path, "rename", "raw.countries", "raw.nations")
    with serving(tmp_path) as (_, url):
        page.goto(f"{url}/ui/history?db=raw&table=nations")
        follow(page, "Changes", 1)
        expect(page.locator(".change")).to_contain_text("raw.countries")

        glue = boto3.Session().client("glue", endpoint_url=url)
        glue.delete_table(DatabaseName="raw", Name="nations")
        page.goto(f"{url}/ui/table?db=raw&table=countries")
        run(tmp_path, *shlex.split(page.locator("pre").inner_text())[1:])
        assert glue.get_table(DatabaseName="raw", Name="nations")

        target = {"DatabaseName": "lake", "Name": "events"}
        glue.create_table(DatabaseName="raw", TableInput={"Name": "link", "TargetTable": target})
        page.goto(f"{url}/ui/partitions?db=raw&table=link")
        follow(page, "lake.events")
        expect(page.get_by_role("status")).to_have_text("12 partitions")
