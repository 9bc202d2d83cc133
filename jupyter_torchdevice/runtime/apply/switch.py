"""The map's switch for fastai's `default_device`."""

from typing import Any

from .followers import DefaultDevice
from .steps import Assign
from .transaction import transact_or_refuse


def switch_default_device(shell: Any, cpu: bool) -> None:
    transact_or_refuse([Assign(DefaultDevice(), False if cpu else None)])
