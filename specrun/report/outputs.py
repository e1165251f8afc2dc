"""The two files that a report can be written to."""

import os
from pathlib import Path

from specrun.report.files import JSON_MARK, ReportError, check_replaceable, replace_file, report_text
from specrun.report.html import HTML_MARK, page
from specrun.report.records import Report


def check_outputs(json: Path | None, html: Path | None) -> None:
    """Call it before writing either, so that a refusal changes nothing."""
    if json and html and os.path.realpath(json) == os.path.realpath(html):
        raise ReportError(f"the JSON report and the page name the same file, {json}")
    if json:
        check_replaceable(json, JSON_MARK, "a report", opening="{")
    if html:
        check_replaceable(html, HTML_MARK, "a page of specrun's", opening="<")


def write_outputs(report: Report, json: Path | None, html: Path | None) -> None:
    if json:
        replace_file(json, report_text(report))
    if html:
        replace_file(html, page(report))
