"""A fix never changes a number: generated programs are fixed, run, and compared with their run on the CPU."""

from tests.support.machine import DEVICE
from tests.support.shell import fresh_runner
from tests.support.small_programs import OUTCOME, small_program
from tests.support.static import plan_for

RUN = f"""
def outcome(source, device):
    names = {{}}
    exec(source.replace("'mps'", repr(device)), names)
    return eval({OUTCOME!r}, names)
"""


def test_a_fixed_program_gives_the_numbers_that_it_gives_on_the_cpu():
    plans = ((cells, plan_for(cells)) for cells in map(small_program, range(1000)))
    fixed = [(cells, plan.after.program.cells) for cells, plan in plans if plan.transfers and not plan.unfixed]
    assert len(fixed) > 400, "hardly any program was fixed"
    with fresh_runner(DEVICE, RUN, "") as shell:
        for cells, after in fixed:
            before, edited = "\n".join(cells), "\n".join(cell.text for cell in after)
            if not shell.run(f"expected = outcome({before!r}, 'cpu')").error:  # some write to what they also read
                assert shell.value(f"outcome({edited!r}, {DEVICE!r})") == shell.value("expected"), edited
