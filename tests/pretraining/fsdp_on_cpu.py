"""The command line, with real FSDP on CPU ranks. Torch supports that, but accelerate turns FSDP on for GPUs only."""

import sys

from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType

from sobert.cli import main

initialise = AcceleratorState.__init__


def initialise_with_fsdp(self, *args, fsdp_plugin=None, **kwargs):
    initialise(self, *args, fsdp_plugin=fsdp_plugin, **kwargs)
    if fsdp_plugin is not None:
        self.fsdp_plugin = fsdp_plugin
        self.distributed_type = PartialState._shared_state["distributed_type"] = DistributedType.FSDP


AcceleratorState.__init__ = initialise_with_fsdp
sys.exit(main())
