"""Write what users open: summary.json, the CSV files and the report."""

import json

from byzmesh.core.files import FORMAT, write_text
from byzmesh.core.locks import locked
from byzmesh.runlog.records import RunFolder
from byzmesh.runlog.results import tensorboard_log
from byzmesh.runlog.results.outputs import Outputs, read_outputs, write_csv
from byzmesh.runlog.results.trust import COLUMNS

LOCK_SECONDS = 10


def write_outputs(folder: RunFolder, report: bool = True) -> Outputs:
    """Derive a run's outputs from its records as they are now, write them to its folder, and return them."""
    # One writer at a time, so that a reader who saw the run unfinished cannot have the last word.
    with locked(folder.plan, LOCK_SECONDS):
        outputs = read_outputs(folder)
        facts = {"dataset": outputs.plan.data.name, "format": FORMAT}
        clock = {} if "clock" in outputs.columns else {"clock": outputs.summary["clock"]}
        write_csv(folder.metrics, outputs.columns, outputs.metrics, facts | clock)
        write_csv(folder.agent_metrics, outputs.own_columns, outputs.agent_metrics, facts)
        if outputs.trust:
            write_csv(folder.trust, COLUMNS, outputs.trust, facts)
        if outputs.plan.settings.tensorboard:
            tensorboard_log.rewrite(folder.tensorboard, outputs.metrics)
        write_text(folder.summary, json.dumps(outputs.summary, indent=1, allow_nan=False) + "\n")
        if report:
            from byzmesh.runlog.reports.run_page import render

            write_text(folder.report, render(outputs))
    return outputs
