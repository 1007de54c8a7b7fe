"""The one driver: it opens or continues a job, runs its passes, and finishes it."""

# The driver itself is not named here, since reading a result must not wait for its imports.
from dscan.jobs.analysis import Analysis, Fingerprint, Fingerprints, JobPlan
from dscan.jobs.context import Context
from dscan.jobs.execution import Execution
from dscan.jobs.pair_analysis import PairAnalysis
