"""An audit as JSON. Its keys are public: add to them, never change them."""

import json
from typing import Any

from translators.audit.records import Audit, JobAudit


def render(audit: Audit) -> str:
    report: dict[str, object] = {
        "jobs": [_job(file.file, job) for file in audit.files for job in file.jobs],
        "errors": [{"file": file.file, "message": file.error} for file in audit.files if file.error],
        "warnings": [{"file": file.file, "message": warning} for file in audit.files for warning in file.warnings],
        "losses": [loss._asdict() for loss in audit.commonest_losses()],
    }
    if audit.summary:
        report |= {"summary": [verdict._asdict() for verdict in audit.summary.verdicts], "config": audit.summary.config}
    if nodes := [{"node": node, "file": file.file} for file in audit.files for node in file.nodes]:
        report["nodes"] = nodes
    return json.dumps(report, indent=2) + "\n"


def _job(file: str, job: JobAudit) -> dict[str, Any]:
    return {
        "file": file,
        "target": job.target,
        "job": job.job,
        "count": job.count,
        **(job.sent._asdict() if job.sent else {}),
        "refusal": job.refusal,
        "fates": [
            {
                "command": fate.command,
                "file": fate.file,
                "line": fate.line,
                "fate": fate.kind.value,
                "result": fate.result,
                "reason": fate.reason,
            }
            for fate in job.fates
        ],
        "documents": [document._asdict() for document in job.documents],
    }
