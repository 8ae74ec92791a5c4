"""The gateway's own rules that keep a job back, whatever room its sites have. The agent and `why` both ask here."""

from collections.abc import Mapping

from gateway.placement import limits
from gateway.placement.demand import THROTTLE
from gateway.store.database import Store
from translators.ad import Ad
from translators.classad import own_attributes


def restraint(store: Store, cluster: int, ad: Ad, sizes: Mapping[str, float]) -> str:
    """What the job waits for; empty if nothing. Of the ad it reads only what the job's demand holds."""
    if earlier := unfinished_awaited(store, ad):
        return f"all jobs of cluster {earlier} to succeed"
    if ad.value(own_attributes.SINGLETON) and (
        earlier := store.jobs.earlier_namesake(cluster, ad.text("JobBatchName"))
    ):
        return f"cluster {earlier}, which has its name: `singleton` runs them one after the other"
    if (most := ad.integer(THROTTLE)) > 0 and store.attempts.under_way(cluster) >= most:
        return f"its cluster: max_materialize lets only {most} of its jobs be under way at once"
    wanted = sizes and limits.of_job(ad)
    return limits.shortage(wanted, store.attempts.limits_in_use(), sizes) if wanted else ""


def unfinished_awaited(store: Store, ad: Ad) -> int | None:
    """The first cluster that the job was submitted `--after`, and that has a job which has not succeeded."""
    awaited = (each for each in own_attributes.listed(ad, own_attributes.AFTER) if isinstance(each, int))
    latest = (_latest_run(store, cluster) for cluster in awaited if not store.jobs.has_succeeded(cluster))
    return next((cluster for cluster in latest if not store.jobs.has_succeeded(cluster)), None)


def _latest_run(store: Store, cluster: int) -> int:
    """A DAG that is submitted again goes on as another cluster."""
    return store.dags.of_file(store.dags.file(cluster))[0] if store.dags.state(cluster) else cluster
