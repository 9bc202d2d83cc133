"""Programs that work, before and after `port`. working.toml describes them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from jupyter_torchdevice import engine
from jupyter_torchdevice.model.machine import Machine
from jupyter_torchdevice.model.program import Program
from jupyter_torchdevice.source.document import Document
from tests.support.casebook import IMPORTS, ZOO, run_all, tomllib
from tests.support.machine import DEVICE, REAL
from tests.support.shell import fresh_runner

RESULT = "(lambda it: [str(it.dtype), it.tolist()])(torch.as_tensor(result).detach().cpu())"


@dataclass
class Working:
    name: str
    source: str
    on_gpu: list = field(default_factory=list)
    on_cpu: list = field(default_factory=list)
    keeps: list = field(default_factory=list)
    lacks: list = field(default_factory=list)
    stopped_by: str = ""

    @property
    def cells(self):
        return [IMPORTS.strip(), *(cell.strip() for cell in self.source.split("# %%"))]

    def run(self, cells, device):
        rig = ZOO if device == "cpu" or REAL else f"{ZOO}\nhost_device.draw_apart()"
        with fresh_runner(device, rig, self.source) as kernel:
            assert not run_all(kernel, cells), "\n".join(cells)
            for name in (*self.on_gpu, *self.on_cpu):
                assert kernel.value(f"{name}.device.type") == (device if name in self.on_gpu else "cpu"), name
            return kernel.value(RESULT)


def program(cells):
    return Program([Document(text, number=number) for number, text in enumerate(cells, 1)])


PROGRAMS = tomllib.loads(Path(__file__).with_name("working.toml").read_text(encoding="utf-8"))


@pytest.mark.skipif(REAL == "mps", reason="a Mac cannot hide its accelerator")
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_port_breaks_nothing(name):
    working = Working(name, **PROGRAMS[name])
    finding = engine.port(program(working.cells))
    cells = [cell.text for cell in finding.fixes[0].program.cells] if finding.fixes else working.cells
    text, said = "\n".join(cells), " ".join([finding.summary, finding.explanation, *finding.remarks])
    assert finding.falls_short == bool(working.stopped_by) and working.stopped_by in said, said
    assert all(part in text for part in working.keeps) and not any(part in text for part in working.lacks), text
    assert not engine.port(program(cells)).fixes, "a second port changes it again"
    assert not [
        one for one in engine.check_on(program(cells), [Machine(("mps:0",))]).problems if one.severity == "error"
    ]

    expected = working.run(working.cells, "cpu")
    assert working.run(cells, "cpu") == expected, text
    assert np.allclose(working.run(cells, DEVICE)[1], expected[1], rtol=1e-3, atol=1e-5), text
