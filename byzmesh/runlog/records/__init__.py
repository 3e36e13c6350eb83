"""The run folder's format: the plan, the journals and the cached metrics."""

from byzmesh.runlog.records.counters import Counters, count
from byzmesh.runlog.records.folder import RunFolder
from byzmesh.runlog.records.journals import AgentStatus, Journals, records_of
from byzmesh.runlog.records.metrics import Evaluation, cached, finite, meanings, own_columns, show
from byzmesh.runlog.records.plan import Absence, AgentPlan, Data, Edges, MetricPlan, Plan, Rewiring
from byzmesh.runlog.records.record_dirs import AgentDir, AgentSeries, Entry, ProcessDir, RecordDir, Series
