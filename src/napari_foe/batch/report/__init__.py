"""A self-contained HTML report on the quality of results."""

from napari_foe.batch.report.page import check_report_path, report_on_batch, report_on_results
from napari_foe.batch.report.sections import Reported

__all__ = ["Reported", "check_report_path", "report_on_batch", "report_on_results"]
