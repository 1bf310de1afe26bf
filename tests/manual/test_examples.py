"""Each example's story, judged by the rows in its warehouse."""

import shlex
import shutil
from decimal import Decimal
from itertools import count
from signal import SIGKILL

import pytest
from support.launcher import Launch
from support.workbench import statuses

from loadplan import Project
from loadplan.operations.scaffold import examples


@pytest.fixture
def example(bench):
    def init(name):
        (bench.folder / "loadplan.yaml").unlink()
        bench.url, bench.dialect = "duckdb:///warehouse.duckdb", "duckdb"
        return Project.init(bench.folder, name)

    return init


def append(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


@pytest.mark.parametrize("name", examples())
def test_an_example_has_no_mistake(example, name):
    report = example(name).check()
    assert (len(report.plans), report.warnings) == (2 if name == "demo" else 1, [])


def test_starter(example, bench):
    assert example("starter").run("nightly", variables={"since": "2027-01-02"}).status == "done"
    assert bench.query("select country, amount from sales order by 1") == [("CA", 18.25), ("CH", 64)]


def test_two_dimensions_then_five_steps(example, bench):
    report = example("dimensions").run("sales")

    assert bench.query("select * from monthly_sales order by all") == [
        ("2027-01", "Cup", 18),
        ("2027-01", "Teapot", 22),
        ("2027-02", "Cup", 9),
    ]
    leaves = [step for step in report.steps if step.is_leaf]
    assert [(step.parent, step.status) for step in leaves] == [("dimensions", "done")] * 2 + [("facts", "done")] * 5
    assert report.step("dimensions").kind == "parallel"


def test_the_last_of_the_five_steps_notices_a_lost_sale(example, bench):
    project = example("dimensions")
    append(bench.folder / "data/sales.csv", "4,2027-02-01,JUG,1")
    assert "sale 4 has no product" in project.run("sales").step("fact/reconcile").error


def test_a_case_on_ten(example, bench):
    project, rows = example("case"), "select * from products order by code"
    assert project.run("products").variables["load_type"] == 10
    bench.write("data/products.csv", "code,price\nCUP,5\nJUG,9\n")

    project.run("products")
    assert bench.query(rows) == [("CUP", Decimal("4.5"), "add_new"), ("JUG", 9, "add_new"), ("POT", 22, "add_new")]
    project.run("products", variables={"load_type": 20})
    assert bench.query(rows) == [("CUP", 5, "reload"), ("JUG", 9, "reload")]
    assert "no load type 5" in project.run("products", variables={"load_type": 5}).step("complain").error


def test_staging_resumes_and_the_mart_starts_over(example, bench):
    project, inbox = example("incremental"), bench.folder / "inbox"
    sales = "select order_id, euros, run_number from sales order by day, order_id"
    assert statuses(project.run("incremental"))["stage/returns"] == "error"

    shutil.copy(bench.folder / "late/returns.csv", inbox)
    second = statuses(project.restart("incremental"))
    assert (second["stage/orders"], second["mart/check"]) == ("done_previously", "error")
    assert bench.query(sales) == [(1, 100, 2), (2, None, 2), (1, -20, 2), (3, 30, 2)]

    append(inbox / "rates.csv", "CHF,1.10")
    assert project.restart("incremental").status == "done"
    mended = [(1, 100, 3), (2, 55, 3), (1, -20, 3), (3, 30, 3)]
    assert bench.query(sales) == mended

    append(inbox / "orders.csv", "4,2027-01-03,EUR,7.00")
    assert project.run("incremental").status == "done"
    assert bench.query(sales) == [*mended, (4, 7, 1)]


def test_a_failed_step_marked_done(example, bench):
    project = example("mark-done")
    assert statuses(project.run("orders"))["rates"] == "error"

    project.sql("insert into rates values ('CHF', 1.10)", connection="warehouse")
    project.mark_done("orders", "rates")

    assert statuses(project.restart("orders"))["rates"] == "done_previously"
    assert bench.query("select * from revenue order by 1") == [(1, 110), (2, 55)]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_vendors_second_night_is_killed_before_and_after_each_commit(on, dialect):
    bench = on(dialect)
    (bench.folder / "loadplan.yaml").unlink()
    project = Project.init(bench.folder, "vendor")
    plan, night = bench.folder / "plans/nightly.yaml", ["--db", bench.url, "--var", "load_date=2027-03-02"]
    plan.write_text(plan.read_text().replace("0.5s", "0s"))
    for point in count(1):
        tables = ("stage_orders", "rejected_orders", "dim_customer", "dim_product", "fact_orders")
        bench.query(*(f"drop table if exists {table}" for table in tables))
        assert project.run("nightly", db=bench.url, variables={"load_date": "2027-03-01"}).status == "warning"
        launch = Launch(bench.folder, "run", "nightly", *night, trap=(point, SIGKILL))
        ended = launch.wait() == 0
        if (latest := project.status()).load_date != "2027-03-02" and "before target" not in launch.points:
            project.run("nightly", db=bench.url, variables={"load_date": "2027-03-02"}, fresh=True)
        elif latest.status == "error":
            project.restart(latest.instance)

        assert bench.column("select order_id from fact_orders order by 1") == [1, 2, 4, 5, 7, 8], launch.points
        assert bench.query("select count(*) from rejected_orders") == [(2,)]
        history = "select city, is_current from dim_customer where customer_id = '007' order by valid_from"
        assert bench.query(history) == [("Bergen", False), ("Oslo", True)]
        assert bench.column("select list_price from dim_product order by product") == [Decimal("4.75"), 9, 22]
        if ended:
            break
    assert point > 16


@pytest.mark.parametrize("is_backfill", [False, True])
def test_a_vendors_nights_end_right_when_the_first_comes_last(on, is_backfill):
    bench = on("duckdb")
    (bench.folder / "loadplan.yaml").unlink()
    project = Project.init(bench.folder, "vendor")
    bench.use(bench.url)
    plan, first, second = bench.folder / "plans/nightly.yaml", "2024-03-01", "2024-03-02"
    plan.write_text(plan.read_text().replace("0.5s", "0s"))
    for file in list((bench.folder / "inbox").iterdir()):
        file.rename(file.with_name(file.name.replace("2027", "2024")))
    backfill = ["backfill", "nightly", "--from", first, "--to", second]
    assert project.run("nightly", variables={"load_date": second}).status == "warning"
    if is_backfill:
        bench.cli(*backfill, code=1)
        advice = bench.cli("restart", "2", "--accept", "date_order", code=1).stdout
        [command] = [line for line in advice.splitlines() if line.lstrip().startswith("loadplan run")]
        bench.cli(*shlex.split(command, comments=True)[1:])
        bench.cli(*backfill)
    else:
        assert project.run("nightly", variables={"load_date": first}).status == "error"
        project.restart(2, accept="date_order")
        assert project.run("nightly", variables={"load_date": second}).status == "warning"
    assert bench.column("select order_id from fact_orders order by 1") == [1, 2, 4, 5, 7, 8]
    assert bench.column("select city from dim_customer where customer_id = '007' and is_current") == ["Oslo"]
    assert bench.column("select list_price from dim_product order by product") == [Decimal("4.75"), 9, 22]
