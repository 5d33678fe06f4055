"""One self-contained page with the evidence for some results."""

from napari_foe.batch.report.page import check_place, report_on_batch, report_on_results

__all__ = ["check_place", "report_on_batch", "report_on_results"]
