"""`plan` and `fill`: a study in, a cube out."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import xarray as xr
from distributed import Client
from tqdm import tqdm

from rfcube.accessor import open_cube
from rfcube.errors import RfcubeError, one_of
from rfcube.model.gpu import DEVICES
from rfcube.run import results
from rfcube.run.cluster import local_client
from rfcube.run.dispatch import Dispatcher
from rfcube.run.fibres import Failure, Job, Result
from rfcube.run.hosts import Host, Survey, local_host
from rfcube.run.planning import Plan
from rfcube.run.schedule import Schedule, fibres_in
from rfcube.run.shares import parse_shard, share_of
from rfcube.schema import Point
from rfcube.store.files import Files
from rfcube.store.writer import Writer, writing
from rfcube.study.loading import PathLike, load_study
from rfcube.study.request import Request

_TINY_SECONDS = 3e-3
_SAVE_SECONDS = 2.0  # each save rewrites chunks, so results wait this long for company


def plan(
    study: PathLike | Mapping[str, Any],
    store: PathLike | None = None,
    client: Client | None = None,
    *,
    workers: int | None = None,
    device: str = "auto",
    shard: str | tuple[int, int] | None = None,
) -> Plan:
    """Check a study, and work out its missing fibres, time and peak memory. Writes no cube.

    The arguments are those of `fill`.
    """
    device = one_of("device", device, DEVICES)
    if client is not None and workers is not None:
        raise RfcubeError("workers sizes the local cluster, so it cannot go with a client")
    share = None if shard is None else parse_shard(shard)
    checked = load_study(study, store)
    hosts = (
        [local_host(workers, device)] if client is None else Survey(client, device).first_hosts()
    )
    request = Request(checked, workers)
    if share:
        request.blocks = share_of(request, *share)
    return Plan(request, hosts, device)


def fill(
    study: PathLike | Mapping[str, Any],
    store: PathLike | None = None,
    client: Client | None = None,
    *,
    workers: int | None = None,
    device: str = "auto",
    shard: str | tuple[int, int] | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Compute the cells of a study that its cube lacks, and open the cube.

    Parameters
    ----------
    study : path or mapping
        A TOML study file, or a mapping of the same shape.
    store : path, optional
        Where the cube is kept, in place of the study's own `store`.
    client : distributed.Client, optional
        By default a local cluster runs for the length of the call.
    workers : int, optional
        The cores that the local cluster uses; by default all.
    device : {"auto", "cpu", "gpu"}
    shard : str or pair, optional
        "I/K" fills only the I-th of K shares of equal cost, from 1. `merge` joins their cubes.
    progress : bool
        Whether to show a bar on standard error.

    Raises
    ------
    RfcubeError
        Before any work if the study is wrong; or, once the rest is stored, if fibres failed.
    """
    planned = plan(study, store, client, workers=workers, device=device, shard=shard)
    return run(planned, client, progress)


@contextmanager
def _cluster(
    schedule: Schedule, client: Client | None
) -> Iterator[tuple[Client, Callable[[], list[Host]]]]:
    """A client, and a way to ask for its hosts."""
    if client is not None:
        yield client, Survey(client, schedule.device).hosts
        return
    # Tiny fibres are mostly Python, so threads of one process would only wait for each other.
    are_tiny = all(job.price.seconds < _TINY_SECONDS for job in schedule.jobs)
    slots = 1 if are_tiny and not schedule.needs_processes else schedule.slots
    with local_client(slots, schedule.needs_processes) as local:

        def hosts() -> list[Host]:
            return [schedule.hosts[0]._replace(addresses=tuple(sorted(local.nthreads())))]

        yield local, hosts


def run(plan: Plan, client: Client | None, progress: bool) -> xr.Dataset:
    """Carry out a plan."""
    path, failures = plan.location, []
    if plan.jobs or plan.damaged or Files(path).is_vacant():  # a share may be empty
        with writing(path, {dim: len(labels) for dim, labels in plan.labels.items()}) as writer:
            plan.check_against(writer)  # another run may have written since the plan was made
            if plan.damaged:
                writer.repair()
            writer = writer.grow(plan.labels, plan.families, plan.records)
            results.begin(writer, [job.block for job in plan.jobs])
            with _cluster(plan.schedule, client) as (running, hosts):
                failures = _compute(
                    plan, Dispatcher(plan, running, writer, hosts), writer, progress
                )
    if failures:
        point, (seed, measure, fault) = failures[0]
        raise RfcubeError(
            f"{len({(at, x.seed) for at, x in failures}):,} of the fibres failed; the rest are "
            f"stored in {path}. The first was {measure} at {point}, seed = {seed}: {fault}"
        )
    return open_cube(path)


def _compute(
    plan: Plan, dispatcher: Dispatcher, writer: Writer, progress: bool
) -> list[tuple[Point, Failure]]:
    unsaved: list[tuple[Job, Result]] = []
    failures: list[tuple[Point, Failure]] = []
    saved_at, seconds, done = 0.0, 0.0, 0
    fits = fibres_in(plan.jobs)
    bar = tqdm(
        total=plan.schedule.core_seconds,
        disable=not (progress and fits),
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,  # a log
        miniters=0,
        smoothing=0,
        bar_format="{percentage:3.0f}% |{bar}| {desc}{elapsed} gone, {remaining} left",
    )
    with bar, closing(dispatcher.outcomes()) as outcomes:
        try:
            for outcome in outcomes:
                unsaved += outcome.finished
                failures += [(j.block.point, x) for j, r in outcome.finished for x in r.failures]
                if unsaved and time.monotonic() - saved_at > _SAVE_SECONDS:
                    results.save(writer, unsaved)
                    unsaved, saved_at = [], time.monotonic()
                done += fibres_in(job for job, _ in outcome.finished)
                bar.set_description_str(f"{done:,} of {fits:,} fits, ", refresh=False)
                seconds += outcome.seconds
                bar.update(min(seconds + dispatcher.seconds_under_way(), bar.total) - bar.n)
        finally:  # after Ctrl-C too
            if unsaved:
                results.save(writer, unsaved)
            results.record_failures(writer, failures)
    return failures
