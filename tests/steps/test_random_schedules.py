"""Random steps on random computations change no value. `soak.py` runs the same checks on many more seeds."""

import pytest

import loopscope as ls
from helpers import assert_equal, require, run
from loopscope.checking.checker import Checker as Trial
from loopscope.steps.step import STEP_TYPES
from random_library import SCHEDULES_OF_A_GRAPH, check_library
from random_programs import FOR_A_GPU, NEED_THEIR_FORMULA, Program
from random_recurrences import RecurrentProgram
from sanitizer import COMPILER, run_sanitized


def check_results(program, schedule):
    results = run(schedule, *(each.array for each in program.inputs), sizes=program.sizes_for(schedule))
    for result, expected in zip(results if isinstance(results, tuple) else [results], program.outputs, strict=True):
        assert_equal(result, expected.array)


def check_values(seed, kind=Program):
    program = kind(seed)
    schedule = program.schedule()
    check_results(program, schedule)
    assert len(schedule.lower().lines) > 1
    return program, schedule


def check_sanitized(program, schedule, folder, vector_bytes):
    inputs = [each.array for each in program.inputs]
    results = run_sanitized(schedule, inputs, program.sizes_for(schedule), folder, vector_bytes)
    for result, expected in zip(results, program.outputs, strict=True):
        assert_equal(result, expected.array)


def check_kept(program, schedule, folder):
    """A saved file and a script give the same nest, and the reference agrees with NumPy."""
    schedule.save(folder / "kept.json")
    script = {}
    exec(schedule.to_python(), script)
    assert str(ls.load(folder / "kept.json").lower()) == str(schedule.lower())
    if str(script["schedule"].lower()) != str(schedule.lower()):  # a test of data may be written the other way round
        assert isinstance(program, RecurrentProgram)
        check_results(program, script["schedule"])
    definition, sizes = schedule._plan.definition, program.sizes_for(schedule)
    given = {definition.names[each.tensor]: each.array for each in program.inputs}
    trial = Trial(definition, definition.bind_sizes(sizes, {}), given)
    for expected, output in zip(trial.expected, program.outputs, strict=True):
        assert_equal(expected.value.array, output.array.reshape(-1))
    evaluations = schedule.stats(sizes)["evaluations"]
    for each in program.outputs:
        stage = schedule.plan.stages[definition.names[each.tensor]]
        assert each.array.size * (not stage.is_filled_directly) <= evaluations[stage.name] <= each.array.size


@pytest.mark.parametrize("seed", range(200))
def test_values_equal_numpy(seed, tmp_path):
    check_kept(*check_values(seed), tmp_path)


@pytest.mark.parametrize("seed", [*range(60), 456, 879, 2036, 2146, 3031, 3085, 4130, 4381, 18569])
def test_recurrences_equal_plain_python(seed, tmp_path):
    check_kept(*check_values(seed, RecurrentProgram), tmp_path)


@pytest.mark.parametrize("seed", range(200, 250))
def test_no_access_strays(seed, tmp_path):
    require(COMPILER, "a compiler with AddressSanitizer")
    program = Program(seed) if seed < 240 else RecurrentProgram(seed)
    check_sanitized(program, program.schedule(), tmp_path, (16, 32, 64)[seed % 3])


def test_the_seeds_cover_every_kind_of_step():
    programs = [*map(Program, range(100)), *map(RecurrentProgram, range(10))]
    used = {step.kind for each in programs for step in each.schedule().steps}
    assert used | NEED_THEIR_FORMULA == set(STEP_TYPES) - FOR_A_GPU


@pytest.mark.parametrize("seed", range(10))
def test_an_option_is_refused_exactly_when_its_step_is(seed):
    schedule = Program(seed).schedule()
    for option in schedule.options():
        if option.refusal is None:
            assert schedule.apply(option.step).lower().lines
            continue
        with pytest.raises(ls.ScheduleError) as refusal:
            schedule.apply(option.step)
        assert str(refusal.value) == option.refusal
        assert 2 <= len(option.refusal.splitlines()) <= 6


@pytest.mark.parametrize("number", range(len(ls.ops.__all__)), ids=ls.ops.__all__)
def test_random_steps_on_each_operator(number):
    check_library(number * SCHEDULES_OF_A_GRAPH)
