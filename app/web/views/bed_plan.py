"""Resolves a bed plan query, and builds the plan's workbook."""

from io import BytesIO

from sqlalchemy import Connection
from xlsxwriter import Workbook

from app.core import formatting
from app.core.series_key import SeriesKey, get_parent_path
from app.notifications.briefing_workbook import write_table_sheet
from app.planning.bed_plan import tables
from app.planning.bed_plan.tables import ReportTable
from app.planning.changes import Change
from app.services.accounts.principal import Principal
from app.services.planning import scenarios as scenario_service
from app.services.planning.bed_plan import BedPlanReport, list_plannable_sites
from app.web.schemas.bed_plan import BedPlanQuery


def resolve_query(
    connection: Connection, principal: Principal, query: BedPlanQuery
) -> list[tuple[SeriesKey, list[Change]]]:
    """Return the site and changes that `query` names; without a site, those of each top site."""
    if query.scenario:
        saved = scenario_service.get_scenario(connection, principal, query.scenario)
        return [(SeriesKey(saved.site, saved.cohort, saved.measure), saved.changes)]
    sites = (
        [query.site]
        if query.site
        else list_plannable_sites(connection, principal, query.cohort, query.measure)
    )
    return [
        (SeriesKey(site, query.cohort, query.measure), query.to_changes(site))
        for site in sites
        if get_parent_path(site) not in sites
    ]


def build_workbook(report: BedPlanReport, is_simulated: bool) -> bytes:
    plan, content = report.plan, BytesIO()
    title = f"{'Simulated data. ' * is_simulated}Bed plan, {formatting.format_day(report.today)}"
    sections = {
        title: [report.headline],
        "Warnings": report.warnings,
        "Scenario": report.changes,
        "Assumptions": report.assumptions,
    }
    sheets = {
        "By month": tables.build_month_table(plan, plan.total),
        "Budget": tables.build_budget_table(plan),
        "Pools": tables.build_pool_table(plan),
        "Pools by month": _stack_tables(
            {pool.name: tables.build_month_table(plan, pool) for pool in plan.pools}
        ),
        "Pooling": ReportTable(
            ["Site", "Beds as separate pools", "Beds as one pool"], plan.savings
        ),
        "Last year": tables.build_past_pool_table(plan),
        "Last year by month": _stack_tables(
            {pool.name: tables.build_past_month_table(pool) for pool in plan.pools}
        ),
    }
    # A site's name may begin with "=" or look like a link, and must stay text.
    with Workbook(
        content, {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    ) as book:
        summary, row = book.add_worksheet("Summary"), 0
        summary.set_column(0, 0, 110, book.add_format({"text_wrap": True}))
        for heading, lines in sections.items():
            if lines:
                summary.write(row, 0, heading, book.add_format({"bold": True}))
                summary.write_column(row + 1, 0, lines)
                row += len(lines) + 2
        for name, table in sheets.items():
            write_table_sheet(book, name, dict.fromkeys(table.columns, "#,##0"), table.rows)
    return content.getvalue()


def _stack_tables(tables_by_pool: dict[str, ReportTable]) -> ReportTable:
    columns = next(iter(tables_by_pool.values())).columns
    rows = [[name, *row] for name, table in tables_by_pool.items() for row in table.rows]
    return ReportTable(["Pool", *columns], rows)
