"""The report of a run or of a comparison: one web page that needs no other file."""

from steelyard.results.report.comparison_page import write_comparison_report
from steelyard.results.report.page import page_location
from steelyard.results.report.run_page import rewrite_report, write_report

__all__ = ["page_location", "rewrite_report", "write_comparison_report", "write_report"]
