"""The built-in pool's slot ads, as `gridgate status` shows them."""

import os

from gateway.lifecycle.states import Phase
from gateway.operations import query
from gateway.placement.demand import Reservation
from gateway.sites import config, connect
from gateway.store.home import Home
from translators.ad import Ad, Value


def slot_ads(home: Home) -> list[Ad]:
    """Return one partitionable slot with what is free, and a dynamic slot for each running job."""
    pool, claimed, dynamic = connect.local_pool(home, config.load(home)), Reservation(), list[Ad]()
    machine = pool.machine | {"TotalSlotCpus": pool.size.cpus, "TotalSlotMemory": pool.size.memory, "SlotID": 1}
    with query.opened(home) as store:
        for endpoint, load in store.attempts.loads().items():
            claimed = claimed.plus(load.reserved)
            for job_id, attempt in store.attempts.open_at(endpoint) if store.endpoints.get(endpoint).is_local else ():
                job = store.jobs.get(job_id) if attempt.phase < Phase.ENDED else None
                if job and (reserved := store.attempts.reservation(attempt.token)).cpus:
                    own: dict[str, Value] = {
                        "Name": machine.text("Name").replace("@", f"_{len(dynamic) + 1}@", 1),
                        "SlotType": "Dynamic",
                        "DynamicSlot": True,
                        "State": "Claimed",
                        "Activity": "Busy" if attempt.running else "Idle",
                        "EnteredCurrentActivity": attempt.since,
                        "JobId": str(job_id),
                        "RemoteOwner": job.ad.text("Owner"),
                    }
                    dynamic.append(machine | _sized(reserved) | own)
    parent: dict[str, Value] = {
        "SlotType": "Partitionable",
        "PartitionableSlot": True,
        "NumDynamicSlots": len(dynamic),
        "State": "Unclaimed",
        "Activity": "Idle",
        "LoadAvg": os.getloadavg()[0],
    }
    return [machine | _sized(pool.size.minus(claimed)) | parent, *dynamic]


def _sized(size: Reservation) -> dict[str, Value]:
    return {"Cpus": max(0, size.cpus), "Memory": max(0, size.memory), "GPUs": max(0, size.gpus)}
