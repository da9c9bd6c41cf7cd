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
from tremble.engine.cpu.stopping import EQUILIBRIUM, FAILED, GOES_ON, HOLDS, Stopping, test_counts
from tremble.engine.cpu.telling import Notices, tell
from tremble.games.loops import Block, Loops, deviate, evaluate, gains
from tremble.games.timeline import Timeline, position
from tremble.results.totals import LAST_GAIN, judge

#: Outcomes of `advance`. A rule's fault is reported as `RULE_FAILED`, with details in ``Control.fault``.
FINISHED, STOPPED, GAME_FAILED, RULE_FAILED, CONDITION_FAILED = range(5)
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
    notices: Notices
    stopping: Stopping


class Series(NamedTuple):
    """The result's own arrays, as (run, point, ...). Those that are not recorded are empty."""

    counts: Floats
    load: Floats
    welfare: Floats
    gain: Floats
    actions: NDArray[np.int32]
    payoffs: Floats
    measurements: Floats


class Recovery(NamedTuple):
    #: Its starts are step 0 and the game's changes.
    timeline: Timeline
    #: (run, change) The result's own array, which is NaN until a run has recovered.
    times: Floats
    #: Its starts are the steps after a change at which the game is checked, beside the series' own checks.
    lags: Timeline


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
    #: (player,) Where each one's first action is among the counts.
    first_columns: Ints
    #: (block, run) Empty if the game has no capacity.
    overload_sum: Floats
    recovery: Recovery
    #: (run,) Room for a check of equilibrium that is not counted.
    tried: Floats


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
    for place in range(always + (len(movers) > 0)):
        for run in range(width):
            mover = np.uint32(drawn[run])
            if place < always or control.mover_informed[mover]:
                player = np.uint64(control.informed[place] if place < always else movers[mover])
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


def _judge(tally: Tally, b: int, step: int, counts: bool) -> None:
    """Count a check for equilibrium, whose gains are in the `LAST_GAIN` row."""
    counted = 1.0 if counts and step >= tally.burn_in else 0.0
    for_each(tally.verdicts.shape[2], _judge_run, (tally.verdicts[b], tally.tolerance, float(step), counted))


def add_overload(tally: Tally, block: Block, b: int) -> None:
    for_each(len(block.overload), _add, (tally.overload_sum[b], block.overload))


def _accumulate(share: Share, tally: Tally, block: Block, b: int, step: int) -> None:
    width = len(block.profile)
    if len(tally.gains):
        for run in range(width):
            tally.verdicts[b, LAST_GAIN, run] = tally.gains[np.uint32(block.profile[run])]
        _judge(tally, b, step, True)
    if step >= tally.burn_in:
        own = block.true_payoffs[share.first : share.last]
        for_each(own.size, _add, (tally.payoff_sum[b, share.first :], own))
        for_each(tally.load_sum.shape[1] * width, _add, (tally.load_sum[b], block.totals))
        add_overload(tally, block, b)
        if tally.occupancy.shape[1]:
            for run in range(width):
                tally.occupancy[np.uint64(b * width + run), np.uint32(block.profile[run])] += 1.0


def _copy_column(target: Any, source: Any, run: int) -> None:
    for row in range(len(source)):
        target[row] = source[row, run]


def count_actions(control: Control, tally: Tally, block: Block, b: int, point: int) -> None:
    """Of the players that are present. Runs are innermost, so that no sum waits for the one before."""
    counts, absent = tally.series.counts, control.notices.absent.field
    players, width = block.actions.shape
    first_row, at = np.uint64(b * width), np.uint64(point)
    for run in range(np.uint64(width)):
        for action in range(counts.shape[2]):
            counts[first_row + run, at, action] = 0.0
    for player in range(np.uint64(players)):
        first = tally.first_columns[player]
        for run in range(np.uint64(width)):
            if not (absent.size and absent[0, b, player, run]):
                counts[first_row + run, at, np.uint32(first + block.actions[player, run])] += 1.0


def sample(
    loops: Loops, control: Control, tally: Tally, block: Block, b: int, point: int, step: int, last: bool
) -> bool:
    """Fill in a point of the series. A run's ``last`` step may come before that point's own."""
    players, width = block.actions.shape
    known, series = len(tally.gains) > 0, tally.series
    due = tally.checked[point] and step == tally.points[point]
    if (due or (last and tally.checked[-1])) and not known:
        if gains(loops, block, step, control.stop, tally.verdicts[b, LAST_GAIN]):
            return True
        _judge(tally, b, step, due)
    count_actions(control, tally, block, b, point)
    for run in range(width):
        row = b * width + run
        if series.gain.size:
            series.gain[row, point] = (
                tally.verdicts[b, LAST_GAIN, run] if known or tally.checked[point] else np.nan
            )
        if series.welfare.size:
            welfare = 0.0
            for player in range(players):
                welfare += block.true_payoffs[player, run]
            series.welfare[row, point] = welfare
        if series.load.size:
            _copy_column(series.load[row, point], block.totals[: tally.load_sum.shape[1]], run)
        if series.actions.size:
            _copy_column(series.actions[row, point], block.actions, run)
        if series.payoffs.size:
            _copy_column(series.payoffs[row, point], block.true_payoffs, run)
        if series.measurements.size:
            _copy_column(series.measurements[row, point], control.measured[b], run)
    return False


def watch_recovery(
    loops: Loops, control: Control, tally: Tally, block: Block, b: int, point: int, step: int
) -> int:
    """Note which runs are first at an equilibrium since the game changed. Nonzero if the game failed."""
    recovery, width = tally.recovery, len(block.profile)
    change = position(recovery.timeline, step) - 1
    if not 0 <= change < recovery.times.shape[1]:
        return 0
    since = step - recovery.timeline.starts[change + 1]
    due = recovery.lags.starts[position(recovery.lags, since)] == since or (
        tally.checked[point] and step == tally.points[point]
    )
    waiting = False
    for run in range(width if due else 0):
        waiting |= np.isnan(recovery.times[b * width + run, change])
    if waiting:
        if gains(loops, block, step, control.stop, tally.tried):
            return 1
        for run in range(width):
            if tally.tried[run] <= tally.tolerance and np.isnan(recovery.times[b * width + run, change]):
                recovery.times[b * width + run, change] = since
    return 0


def has_stopped(control: Control, b: int) -> bool:
    return bool(control.stopping.stopped[b] >= 0)


def test_condition(loops: Loops, control: Control, tally: Tally, block: Block, b: int, step: int) -> int:
    """Whether a block's only run is to stop at this step."""
    if control.stopping.kind != EQUILIBRIUM:
        return test_counts(control.stopping, block.actions, control.notices.absent.field, b)
    if len(tally.gains):
        tally.tried[0] = tally.gains[np.uint32(block.profile[0])]
    elif gains(loops, block, step, control.stop, tally.tried):
        return FAILED
    return HOLDS if tally.tried[0] <= tally.tolerance else GOES_ON


def condition_failure(control: Control) -> int:
    if control.stop[0]:
        return STOPPED
    return GAME_FAILED if control.stopping.kind == EQUILIBRIUM else CONDITION_FAILED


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
        if has_stopped(control, b):
            continue
        if begin == 0 and parts & DECIDE and run_phase(control, START, b, lanes, 0, 0):
            return RULE_FAILED
        for step in range(begin, end):
            if control.stop[0]:
                return STOPPED
            row, given = step - begin, step == 0 and control.chosen_start
            tell(control.notices, b, step)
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
            if watch_recovery(loops, control, tally, block, b, point, step):
                return STOPPED if control.stop[0] else GAME_FAILED
            found = (
                test_condition(loops, control, tally, block, b, step) if step >= tally.burn_in else GOES_ON
            )
            if found == FAILED:
                return condition_failure(control)
            if step == tally.points[np.uint64(point)] or found == HOLDS:
                if loops.share.member == 0 and sample(
                    loops, control, tally, block, b, point, step, found == HOLDS
                ):
                    return STOPPED if control.stop[0] else GAME_FAILED
                point += 1
                meet(loops.share)
            control.done[0] += width
            if found == HOLDS:
                control.stopping.stopped[b] = step
                break
    return FINISHED
