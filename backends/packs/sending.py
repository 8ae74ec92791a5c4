"""From the orders of a pack's members to the one parcel that its site gets."""

import io
import os
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from backends import staging
from backends.base import Attempt, Backend, Parcel, SiteKind
from backends.packs.pack import Pack
from translators.job import Job
from translators.runner import packs
from translators.runner.packs import Shape
from translators.translation import Document, Order, StagedFile


@dataclass(eq=False)
class Draft:
    """A pack that is neither saved nor sent yet. It is the `group` of its members' translations."""

    pack: Pack
    archive: bytes
    specs: list[Document]


def draft(folder: Path, shape: Shape, orders: Sequence[Order]) -> Draft:
    own = folder / (orders[0].token[:8] + os.urandom(8).hex())
    contents, buffer = packs.contents(orders), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        staging.add_to_archive(tar, (), contents.documents)
    archive, sizes = buffer.getvalue(), {packs.ARCHIVE: buffer.tell(), packs.STOP: 1}
    files = [*(StagedFile(name, str(own / name), size, 0o600) for name, size in sizes.items()), *contents.files]
    pack = Pack(own, [order.token for order in orders], shape, shape.lanes * orders[0].job.cpus, files)
    return Draft(pack, archive, contents.specs)


def write(backend: Backend, kind: SiteKind, members: dict[Pack, Job]) -> None:
    """Give each pack its parcel, from any one of its members. Raises InputError."""
    orders = [
        Order(
            packs.carrier(job, pack.shape, len(pack.members), str(pack.folder), kind.matches_requirements),
            pack.manifest,
            pack.token,
        )
        for pack, job in members.items()
    ]
    for pack, order, translation in zip(members, orders, backend.translate(orders) if orders else (), strict=True):
        pack.parcel = Parcel(Attempt(pack.token, order.job), order.manifest, translation)
