"""What a DAG tells of itself: in its own job's ad, to the jobs of its nodes, and to their scripts."""

import os
import time

from gateway import Status
from gateway.api.dag_link import DagState, DagStatus, NodeStatus, Stage, Turn, Workflow
from gateway.dag.machine import Machine
from gateway.dag.node_jobs import NodeJobs
from translators.ad import Ad, Expr, Value
from translators.htcondor.dag.graph import Node
from translators.htcondor.dag.manager_job import ENDS

_LIMITS = {
    "Jobs": "max_jobs_submitted",
    "Idle": "max_jobs_idle",
    "PreScripts": "max_pre_scripts",
    "PostScripts": "max_post_scripts",
    "HoldScripts": "max_hold_scripts",
}
_COUNTS = dict(
    zip(("Unready", "Ready", "Prerun", "Queued", "Postrun", "Done", "Failed", "Futile"), NodeStatus, strict=True)
)


class Facts:
    def __init__(self, dag: int, workflow: Workflow, machine: Machine, jobs: NodeJobs, state: DagState) -> None:
        self._dag = dag
        self._workflow = workflow
        self._machine = machine
        self._jobs = jobs
        self._state = state

    def limit(self, ad: Ad, name: str) -> int:
        """One that is in the ad already may have been edited there, and stays."""
        return max(0, ad.integer(f"DAGMan_Max{name}", getattr(self._workflow.settings, _LIMITS[name])))

    def of_dag(self, ad: Ad, *, is_halted: bool) -> dict[str, Value]:
        machine, state, jobs, dag = self._machine, self._state, self._jobs.counts, self._dag
        status = DagStatus.HALTED if is_halted else machine.dag_status
        return {
            **{f"DAGMan_Max{name}": self.limit(ad, name) for name in _LIMITS},
            "JobBatchName": ad.value("JobBatchName") or f"{os.path.basename(self._workflow.options.files[0])}+{dag}",
            "JobBatchId": ad.value("JobBatchId") or f"{dag}.0",
            "DAG_Status": 0 if state.stage is Stage.OVER and not state.exit_code else int(status),
            "DAG_InRecovery": 0,
            # In steps, to spare writes. `htcondor dag status` needs it, and warns if it is 10 minutes old.
            "DAG_AdUpdateTime": int(time.time()) // 120 * 120,
            "DAG_NodesTotal": machine.total,
            **{f"DAG_Nodes{name}": machine.count(status) for name, status in _COUNTS.items()},
            **{f"DAG_Jobs{status.name.title()}": jobs[status] for status in (Status.IDLE, Status.RUNNING, Status.HELD)},
            "DAG_JobsSubmitted": state.jobs.get("submitted", 0),
            "DAG_JobsCompleted": state.jobs.get("succeeded", 0) + state.jobs.get("failed", 0),
            # Else a code above 2 would pass for a crash, and the DAG would be started again without end.
            **({"OnExitRemove": Expr(f"{ENDS} || ExitCode =?= {state.exit_code}")} if state.exit_code > 2 else {}),
        }

    def for_jobs(self, ad: Ad) -> Turn:
        return Turn(
            dag=self._dag,
            status=int(self._machine.dag_status),
            failed=self._machine.count(NodeStatus.FAILED),
            batch_name=ad.text("JobBatchName"),
            batch_id=ad.text("JobBatchId"),
        )

    def for_script(self, node: Node, kind: str) -> dict[str, object]:
        machine, state = self._machine, self._machine.states[node]
        facts: dict[str, object] = {
            **dict.fromkeys(("JOB", "NODE"), node.name),
            "RETRY": state.retry,
            "MAX_RETRIES": node.retries,
            "DAG_STATUS": int(machine.dag_status),
            "DAGID": self._dag,
            "NODE_COUNT": machine.total,
            **{f"{name}_COUNT": machine.count(NodeStatus[name]) for name in ("QUEUED", "DONE", "FAILED", "FUTILE")},
        }
        if kind != "PRE":
            facts |= {"RETURN": state.code or 0, "PRE_SCRIPT_RETURN": state.pre_code, "SUCCESS": not state.code}
            facts |= self._jobs.facts(state.cluster)
        return facts
