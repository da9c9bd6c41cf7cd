"""The compiled time loop. It is compiled once per kind of game, and calls rules through pointers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Floats, Ints
from tremble.compiler.barrier import Share, meet
from tremble.compiler.intrinsics import call_with_integers, column, spaced
from tremble.compiler.loops import for_each
from tremble.compiler.packing import row_of
from tremble.engine.cpu.cohorts import (
    COUNT,
    KERNELS,
    OWN_LANE,
    OWN_STRIDE,
    PARAMETER_STRIDE,
    PARAMETERS,
    SHARED_LANE,
    SLOTS,
)
from tremble.engine.cpu.rule_kernels import ACT, DRAW, LEARN, SENSE, SETTLE, START
from tremble.games.loops import Block, Loops, deviate, evaluate, gains
from tremble.results.totals import LAST_GAIN, judge

#: Outcomes of `advance`. A rule's fault is reported as `RULE_FAILED`, with details in ``Control.fault``.
FINISHED, STOPPED, GAME_FAILED, RULE_FAILED = range(4)
#: Which part of each step `advance` plays. A black box is evaluated between the two.
DECIDE, RESPOND, WHOLE_STEP = 1, 2, 3


class Control(NamedTuple):
    segments: Ints
    #: Whether step 0's actions were chosen by the caller.
    chosen_start: bool
    #: The players that see their alternatives at every step.
    informed: Ints
    #: The players among which one is drawn to revise, and whether each sees its alternatives then.
    movers: Ints
    mover_informed: NDArray[np.bool_]
    #: (block, run) A position in ``movers``, drawn by a kernel.
    drawn: NDArray[np.int32]
    #: (block, player, run), with a first axis of actions for alternatives.
    revising: NDArray[np.int32]
    alternatives: Floats
    measured: Floats
    #: Set by another thread to end the loop.
    stop: NDArray[np.bool_]
    #: Run-steps done so far.
    done: Ints
    #: (segment, fault bits, step)
    fault: Ints


class Series(NamedTuple):
    """The result's own arrays, as (run, point, ...). Those that are not recorded are empty."""

    load: Floats
    welfare: Floats
    gain: Floats
    actions: NDArray[np.int32]
    payoffs: Floats
    measurements: Floats


class Tally(NamedTuple):
    """Running totals, as (block, ..., run)."""

    burn_in: int
    tolerance: float
    #: The gain at each profile of a table. Empty for other games.
    gains: Floats
    points: Ints
    checked: NDArray[np.bool_]
    payoff_sum: Floats
    load_sum: Floats
    #: (block, row, run), with the rows of `tremble.results.totals`.
    verdicts: Floats
    occupancy: Floats
    series: Series


def run_phase(control: Control, phase: int, b: int, lanes: int, step: int, row: int) -> bool:
    segments = control.segments
    for s in range(len(segments)):
        if segments[s, KERNELS + phase]:
            arguments = (
                segments[s, SLOTS],
                segments[s, OWN_LANE] + b * segments[s, OWN_STRIDE],
                segments[s, SHARED_LANE] + b * lanes,
                segments[s, COUNT],
                segments[s, PARAMETERS] + row * segments[s, PARAMETER_STRIDE],
                step,
            )
            if failed(control, s, call_with_integers(segments[s, KERNELS + phase], arguments), step):
                return True
    return False


def failed(control: Control, segment: int, fault: int, step: int) -> bool:
    if fault:
        control.fault[0], control.fault[1], control.fault[2] = segment, fault, step
    return fault != 0


def _mark_movers(control: Control, b: int, mark: int) -> None:
    revising, drawn = control.revising[b], control.drawn[b]
    for run in range(len(drawn)):
        revising[np.uint32(control.movers[np.uint32(drawn[run])]), run] = mark


def draw_movers(control: Control, b: int, step: int) -> None:
    _mark_movers(control, b, 0)
    run_phase(control, DRAW, b, control.drawn.shape[1], step, 0)
    _mark_movers(control, b, 1)


def inform(loops: Loops, control: Control, block: Block, b: int, step: int) -> int:
    drawn, movers, always = control.drawn[b], control.movers, len(control.informed)
    alternatives, width = control.alternatives, np.uint64(len(drawn))
    first, entry = np.uint64(b * block.actions.size), np.uint64(control.revising.size)
    for position in range(always + (len(movers) > 0)):
        for run in range(width):
            mover = np.uint32(drawn[run])
            if position < always or control.mover_informed[mover]:
                player = np.uint64(control.informed[position] if position < always else movers[mover])
                out = spaced(alternatives, first + player * width + run, entry, len(alternatives))
                if deviate(loops, block, step, run, player, out):
                    return 1
    return 0


def pay(loops: Loops, control: Control, block: Block, b: int, step: int) -> int:
    """From the block's actions to its payoffs, and any alternatives. Nonzero if the game failed."""
    if evaluate(loops, block, step):
        return 1
    return inform(loops, control, block, b, step) if control.alternatives.size else 0


def _add(lane: int, total: Floats, values: Floats) -> None:
    total.flat[lane] += values.flat[lane]


def _judge_run(run: int, verdicts: Floats, tolerance: float, step: float, counted: float) -> None:
    judge(column(verdicts, run), verdicts[LAST_GAIN, run], tolerance, step, counted)


def _judge(tally: Tally, b: int, step: int) -> None:
    """Count a check for equilibrium, whose gains are in the `LAST_GAIN` row."""
    counted = 1.0 if step >= tally.burn_in else 0.0
    for_each(tally.verdicts.shape[2], _judge_run, (tally.verdicts[b], tally.tolerance, float(step), counted))


def _accumulate(share: Share, tally: Tally, block: Block, b: int, step: int) -> None:
    width = len(block.profile)
    if len(tally.gains):
        for run in range(width):
            tally.verdicts[b, LAST_GAIN, run] = tally.gains[np.uint32(block.profile[run])]
        _judge(tally, b, step)
    if step >= tally.burn_in:
        own = block.payoffs[share.first : share.last]
        for_each(own.size, _add, (tally.payoff_sum[b, share.first :], own))
        for_each(tally.load_sum.shape[1] * width, _add, (tally.load_sum[b], block.totals))
        if tally.occupancy.shape[1]:
            for run in range(width):
                tally.occupancy[np.uint64(b * width + run), np.uint32(block.profile[run])] += 1.0


def _copy_column(target: Any, source: Any, run: int) -> None:
    for row in range(len(source)):
        target[row] = source[row, run]


def sample(loops: Loops, control: Control, tally: Tally, block: Block, b: int, point: int) -> bool:
    players, width = block.actions.shape
    known, series = len(tally.gains) > 0, tally.series
    if tally.checked[point] and not known:
        if gains(loops, block, tally.points[point], control.stop, tally.verdicts[b, LAST_GAIN]):
            return True
        _judge(tally, b, tally.points[point])
    for run in range(width):
        row = b * width + run
        if series.gain.size:
            series.gain[row, point] = (
                tally.verdicts[b, LAST_GAIN, run] if known or tally.checked[point] else np.nan
            )
        if series.welfare.size:
            welfare = 0.0
            for player in range(players):
                welfare += block.payoffs[player, run]
            series.welfare[row, point] = welfare
        if series.load.size:
            _copy_column(series.load[row, point], block.totals[: tally.load_sum.shape[1]], run)
        if series.actions.size:
            _copy_column(series.actions[row, point], block.actions, run)
        if series.payoffs.size:
            _copy_column(series.payoffs[row, point], block.payoffs, run)
        if series.measurements.size:
            _copy_column(series.measurements[row, point], control.measured[b], run)
    return False


def advance(
    loops: Loops,
    batch: Block,
    control: Control,
    tally: Tally,
    begin: int,
    end: int,
    first_point: int,
    parts: int,
) -> int:
    """Play steps ``begin`` to ``end`` − 1, one block at a time so that its state stays in the cache."""
    blocks, players, width = batch.actions.shape
    lanes = players * width
    for b in range(blocks):
        block, point = row_of(batch, b), first_point
        if begin == 0 and parts & DECIDE and run_phase(control, START, b, lanes, 0, 0):
            return RULE_FAILED
        for step in range(begin, end):
            if control.stop[0]:
                return STOPPED
            row, given = step - begin, step == 0 and control.chosen_start
            if parts & DECIDE and len(control.movers):
                draw_movers(control, b, step)
            if parts & DECIDE and not given and run_phase(control, ACT, b, lanes, step, row):
                return RULE_FAILED
            if not parts & RESPOND:
                continue
            meet(loops.share)
            if pay(loops, control, block, b, step):
                return GAME_FAILED
            for phase in (SENSE, SETTLE if given else LEARN):
                if run_phase(control, phase, b, lanes, step, row):
                    return RULE_FAILED
            _accumulate(loops.share, tally, block, b, step)
            meet(loops.share)
            if step == tally.points[np.uint64(point)]:
                if loops.share.member == 0 and sample(loops, control, tally, block, b, point):
                    return STOPPED if control.stop[0] else GAME_FAILED
                point += 1
                meet(loops.share)
            control.done[0] += width
    return FINISHED
