"""The CPU's loops over a block of runs, derived from a game's scalar functions.

Where many players are of few kinds, each (kind, action), called an option, is published and paid only once.
Loops return nonzero if a payoff is outside the game's ``allowed``, and leave the profile in ``block.failed``.
"""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Bools, Floats, Ints
from tremble.compiler.barrier import Share, meet, sum_across, team
from tremble.compiler.intrinsics import MASK_BITS, bit_count, column, differing, lowest_bit
from tremble.compiler.libraries import is_tremble
from tremble.compiler.linking import Linker
from tremble.compiler.loops import for_any, for_each
from tremble.compiler.memory import aligned_zeros
from tremble.compiler.packing import Packed, row_of
from tremble.games.code import GameCode, World, profile_strides

if TYPE_CHECKING:
    from tremble.games.base import Game

_MOST_KNOWN_GAINS = 4096


class Options(NamedTuple):
    """Each (kind, action) of a game whose players are counted. Otherwise these are empty."""

    #: (option,) A player of that kind, and the action.
    player: Ints
    action: Ints
    #: (player * run,) Where each lane's action 0 is in an (option, run) array.
    first_cell: NDArray[np.int32]
    #: A bit for each lane that has moved.
    masks: NDArray[np.uint64]
    #: (run,) Whether anyone has moved. It is kept only while few have.
    moved: NDArray[np.int32]
    #: (overlap, run) What a move would pay.
    tried: Floats


class Block(NamedTuple):
    """One step of some runs. Each array is (row, run), with a leading axis in a batch of blocks."""

    actions: NDArray[np.int32]
    payoffs: Floats
    #: (run,) The profile's row-major index, in small games.
    profile: NDArray[np.int32]
    totals: Floats
    values: Floats
    #: How many players take each option, and what it pays.
    takers: Floats
    paid: Floats
    #: (option * run,) The players that this thread has counted.
    tally: NDArray[np.int32]
    #: (player * run,) The action under which each lane was counted, and its place in the tally.
    counted: NDArray[np.int32]
    cell: NDArray[np.uint32]


class Loops(NamedTuple):
    """What one thread needs to pay its share of the players."""

    data: Any
    #: Each player's number of actions.
    counts: Ints
    #: For numbering profiles. Empty if nothing needs that.
    strides: NDArray[np.int32]
    #: At each profile of a small game that never changes, or −1 until it is met. Otherwise empty.
    known_gains: Floats
    options: Options
    #: Whether the same counts are always paid the same.
    steady: bool
    checks: bool
    low: float
    high: float
    failed: NDArray[np.int32]
    share: Share


def pools(game: "Game", code: GameCode) -> bool:
    """Whether it is right, and cheaper, to count the players of each kind than to visit each."""
    if game.kinds is None or code.reads_actions or code.indexed or code.allowed:
        return False
    return bool(np.array(game.actions)[np.unique(game.kinds, return_index=True)[1]].sum() <= game.players)


def make_loops(
    game: "Game", code: GameCode, width: int, *, pooled: bool = False, indexed: bool = False
) -> Loops:
    counts = np.array(game.actions)
    kinds = game.kinds if pooled and game.kinds is not None else np.zeros(0, np.int64)
    remembers = indexed and not game.timed and game.has_at_most(_MOST_KNOWN_GAINS)
    _, examples, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    sizes = counts[examples]
    first = np.cumsum(sizes) - sizes
    first_cell = aligned_zeros((len(kinds), width), np.int32)
    first_cell[:] = first[kind_of, None] * width + np.arange(width)
    words = math.ceil(first_cell.size / MASK_BITS)
    options = Options(
        player=np.repeat(examples, sizes),
        action=np.arange(sizes.sum()) - np.repeat(first, sizes),
        first_cell=first_cell.ravel(),
        masks=aligned_zeros((words,), np.uint64),
        moved=aligned_zeros((width,), np.int32),
        tried=aligned_zeros((2, width)),
    )
    low, high = code.allowed or (-np.inf, np.inf)
    return Loops(
        data=code.data,
        counts=counts,
        strides=profile_strides(game.actions) if indexed or code.indexed else np.zeros(0, np.int32),
        known_gains=np.full(counts.prod() if remembers else 0, -1.0),
        options=options,
        steady=not game.timed,
        checks=code.allowed is not None,
        low=float(low),
        high=float(high),
        failed=np.zeros(len(counts), np.int32),
        share=team(len(counts), 1, 0, np.zeros(1, np.bool_))[0],
    )


def make_blocks(code: GameCode, loops: Loops, blocks: int, width: int) -> Block:
    players, options = len(loops.counts), len(loops.options.player)
    counted = aligned_zeros((blocks, len(loops.options.first_cell)), np.int32)
    counted[:] = -1
    return Block(
        actions=aligned_zeros((blocks, players, width), np.int32),
        payoffs=aligned_zeros((blocks, players, width)),
        profile=aligned_zeros((blocks, width), np.int32),
        totals=aligned_zeros((blocks, code.totals, width)),
        values=aligned_zeros((blocks, code.values, width)),
        takers=aligned_zeros((blocks, options, width)),
        paid=aligned_zeros((blocks, options, width)),
        tally=aligned_zeros((blocks, options * width), np.int32),
        counted=counted,
        cell=aligned_zeros(counted.shape, np.uint32),
    )


def _payoff(data: Any, player: Any, action: Any, played: Any, world: World) -> float:
    raise NotImplementedError("The linker replaces this with the game's own.")


def _publish(data: Any, player: Any, action: Any, count: float, world: World) -> None:
    raise NotImplementedError("The linker replaces this with the game's own.")


def _aggregate(data: Any, index: Any, world: World) -> None:
    raise NotImplementedError("The linker replaces this with the game's own.")


def _overlap(data: Any, player: Any, action: Any, played: Any) -> bool:
    raise NotImplementedError("The linker replaces this with the game's own.")


def nothing(*arguments: Any) -> int:
    """Takes the place of a function that a job never needs, which is then not compiled."""
    return 0


_compiled: dict[object, Any] = {}


def specialised(
    function: Callable[..., Any],
    code: GameCode,
    loops: Loops,
    *,
    quick: bool,
    others: Mapping[Any, Any] | None = None,
    keys: tuple[object, ...] = (),
) -> Any:
    """``function``, compiled with the loops of this kind of game, and with ``others`` replaced as well."""
    own = {_payoff: code.payoff, _publish: code.publish, _aggregate: code.aggregate, _overlap: code.overlap}
    replacements: dict[Any, Any] = {**own, **(others or {})}
    if loops.options.player.size:
        replacements |= {_pay: _pay_by_option, _find_gains: _gains_by_option}
    if not loops.checks:
        replacements[_fails] = nothing
    if len(loops.share.table) == 1:
        replacements |= {meet: nothing, sum_across: nothing}
    # The values that a user's functions read may have changed since they were compiled.
    current = (Linker().key(each) for each in own.values() if not is_tremble(each.__module__))
    name = function, quick, *replacements.items(), *current
    if name not in _compiled:
        _compiled[name] = Linker(replacements, key=keys, quick=quick).entry(function)
    return _compiled[name]


def _world(block: Block, run: Any, step: int) -> World:
    actions, totals, values = column(block.actions, run), column(block.totals, run), column(block.values, run)
    return World(actions, totals, values, block.profile[run], step)


def _fill(index: int, array: Any, value: Any) -> None:
    array.flat[index] = value


def _fails(loops: Loops, block: Block, run: Any, player: Any, action: Any, payoff: float) -> bool:
    if loops.low <= payoff <= loops.high:
        return False
    for other in range(len(loops.failed)):
        loops.failed[other] = action if other == player else block.actions[other, run]
    return True


def _extend_index(run: int, index: Any, actions: Any, player: int, stride: int) -> None:
    index[run] = (index[run] if player else 0) + stride * actions[player, run]


def evaluate(loops: Loops, block: Block, step: int) -> int:
    """Fill in ``block`` from its actions."""
    for player in range(len(loops.strides)):
        for_each(
            len(block.profile), _extend_index, (block.profile, block.actions, player, loops.strides[player])
        )
    return _pay(loops, block, step)


def _pay(loops: Loops, block: Block, step: int) -> int:
    data, width = loops.data, np.uint64(len(block.profile))
    first, last = np.uint64(loops.share.first), np.uint64(loops.share.last)
    if block.totals.size:
        for_each(block.totals.size, _fill, (block.totals, 0.0))
        for player in range(first, last):
            for run in range(width):
                _publish(data, player, np.uint32(block.actions[player, run]), 1.0, _world(block, run, step))
        sum_across(loops.share, block.totals)
    for index in range(np.uint64(len(block.values))):
        for run in range(width):
            _aggregate(data, index, _world(block, run, step))
    for player in range(first, last):
        for run in range(width):
            played = np.uint32(block.actions[player, run])
            block.payoffs[player, run] = _payoff(data, player, played, played, _world(block, run, step))
    if loops.checks:
        for run in range(width):
            for player in range(first, last):
                if _fails(loops, block, run, player, block.actions[player, run], block.payoffs[player, run]):
                    return 1
    return 0


def deviate(loops: Loops, block: Block, step: int, run: Any, player: Any, out: Floats) -> int:
    """After `evaluate`, fill ``out`` with what each of a player's actions would have paid."""
    played, world = np.uint32(block.actions[player, run]), _world(block, run, step)
    for action in range(np.uint32(loops.counts[player])):
        out[action] = _payoff(loops.data, player, action, played, world)
        if _fails(loops, block, run, player, action, out[action]):
            return 1
    return 0


def gains(loops: Loops, block: Block, step: int, stop: Bools, out: Floats) -> int:
    """After `evaluate`, the most that one player could gain in each run. Fails also if ``stop`` is set."""
    known = loops.known_gains
    if not known.size:
        return _find_gains(loops, block, step, stop, out)
    for run in range(len(out)):
        if known[block.profile[run]] < 0:
            if _find_gains(loops, block, step, stop, out):
                return 1
            for each in range(len(out)):
                known[block.profile[each]] = out[each]
        out[run] = known[block.profile[run]]
    return 0


def _find_gains(loops: Loops, block: Block, step: int, stop: Bools, out: Floats) -> int:
    for run in range(np.uint64(len(out))):
        gain, world = 0.0, _world(block, run, step)
        for player in range(np.uint64(len(loops.counts))):
            played = np.uint32(block.actions[player, run])
            for action in range(np.uint32(loops.counts[player])):
                payoff = _payoff(loops.data, player, action, played, world)
                if stop[0] or _fails(loops, block, run, player, action, payoff):
                    return 1
                gain = max(gain, payoff - block.payoffs[player, run])
        out[run] = gain
    return 0


def _locate(lane: int, options: Options, block: Block, offset: Any, width: Any) -> None:
    block.counted[lane] = action = block.actions.flat[offset + lane]
    block.cell[lane] = options.first_cell[offset + lane] + action * width


def _copy(index: int, target: Any, source: Any) -> None:
    target.flat[index] = source[index]


def _find_moves(options: Options, block: Block, offset: Any, lanes: Any) -> int:
    """Set the masks, and return how many lanes have moved. With too few for a mask, all are said to have."""
    bits, moves = np.uint64(MASK_BITS), 0
    if lanes < bits:
        return np.int64(lanes)  # type: ignore[return-value]
    for word in range((lanes + bits - np.uint64(1)) // bits):
        # The last comparison overlaps the one before, to stay inside the arrays.
        first = min(word * bits, lanes - bits)
        options.masks[word] = differing(block.actions, offset + first, block.counted, first) >> (
            word * bits - first
        )
        moves += bit_count(options.masks[word])
    return moves


def _count_all(options: Options, block: Block, offset: Any, lanes: Any) -> None:
    for_each(lanes, _locate, (options, block, offset, len(block.profile)))
    for_each(len(block.tally), _fill, (block.tally, 0))
    for lane in range(lanes):
        block.tally[block.cell[lane]] += 1


def _count_moves(options: Options, block: Block, offset: Any, mark: bool) -> None:
    width = np.uint64(len(block.profile))
    for word in range(np.uint64(len(options.masks))):
        mask = options.masks[word]
        while mask:
            lane = word * np.uint64(MASK_BITS) + lowest_bit(mask)
            mask &= mask - np.uint64(1)
            block.tally[block.cell[lane]] -= 1
            _locate(lane, options, block, offset, np.int64(width))
            block.tally[block.cell[lane]] += 1
            if mark:
                options.moved[lane % width] = True


def _publish_option(
    run: int, data: Any, block: Block, step: int, option: int, player: int, action: int
) -> None:
    _publish(data, player, action, block.takers[option, run], _world(block, run, step))


def _aggregate_run(run: int, data: Any, block: Block, step: int, index: int) -> None:
    _aggregate(data, index, _world(block, run, step))


def _pay_option(run: int, data: Any, block: Block, step: int, option: int, player: int, action: int) -> None:
    block.paid[option, run] = _payoff(data, player, action, action, _world(block, run, step))


def _pay_by_option(loops: Loops, block: Block, step: int) -> int:
    data, options, width = loops.data, loops.options, len(block.profile)
    offset = np.uint64(loops.share.first * width)
    lanes = np.uint64(loops.share.last * width) - offset
    moves = _find_moves(options, block, offset, lanes)
    if loops.steady and not moves:
        return 0
    many = moves > np.int64(lanes) // 4
    # If fewer players have moved than there are runs, some runs are paid as before.
    few = loops.steady and moves <= width and not many
    if many:
        _count_all(options, block, offset, lanes)
    else:
        _count_moves(options, block, offset, few)
    for_each(len(block.tally), _copy, (block.takers, block.tally))
    sum_across(loops.share, block.takers)
    for_each(block.totals.size, _fill, (block.totals, 0.0))
    for option in range(np.uint64(len(options.player))):
        player, action = np.uint64(options.player[option]), np.uint32(options.action[option])
        for_any(width, _publish_option, (data, block, step, option, player, action))
    for index in range(np.uint64(len(block.values))):
        for_any(width, _aggregate_run, (data, block, step, index))
    for option in range(np.uint64(len(options.player))):
        player, action = np.uint64(options.player[option]), np.uint32(options.action[option])
        for_any(width, _pay_option, (data, block, step, option, player, action))
    # Plain loads beat gather instructions on processors patched against Downfall.
    if not few:
        for lane in range(lanes):
            block.payoffs.flat[offset + lane] = block.paid.flat[block.cell[lane]]
        return 0
    for run in range(np.uint64(width)):
        if options.moved[run]:
            options.moved[run] = False
            for lane in range(run, lanes, np.uint64(width)):
                block.payoffs.flat[offset + lane] = block.paid.flat[block.cell[lane]]
    return 0


def _keep_gain(run: int, out: Floats, tried: Floats, block: Block, held: int) -> None:
    out[run] = max(out[run], tried[run] - block.paid[held, run] if block.takers[held, run] > 0 else 0.0)


def _gains_by_option(loops: Loops, block: Block, step: int, stop: Bools, out: Floats) -> int:
    data, options = loops.data, loops.options
    for_each(len(out), _fill, (out, 0.0))
    for option in range(np.uint64(len(options.player))):
        player, action, known = np.uint64(options.player[option]), np.uint32(options.action[option]), False
        for played in range(np.uint32(loops.counts[player])):
            if played != action:
                # All who come from an action that does not overlap would be paid alike.
                overlaps = _overlap(data, player, action, played)
                tried = options.tried[np.uint32(overlaps)]
                held = np.uint64(option - action + played)
                if overlaps or not known:
                    for run in range(np.uint64(len(out))):
                        if block.takers[held, run] > 0 or not overlaps:
                            tried[run] = _payoff(data, player, action, played, _world(block, run, step))
                    known |= not overlaps
                for_each(len(out), _keep_gain, (out, tried, block, held))
    return 0


def _evaluate_and_deviate(loops: Loops, batch: Block, step: int, out: Floats) -> int:
    block = row_of(batch, 0)
    failed = evaluate(loops, block, step)
    for player in range(np.uint64(len(out))):
        failed = failed or deviate(loops, block, step, np.uint64(0), player, out[player])
    return failed


def play_profiles(game: "Game", profiles: NDArray[Any], step: int, alternatives: Floats) -> Floats:
    """Payoffs as (profile, player). Unless it is empty, ``alternatives`` is filled in for the first."""
    code = game.code()
    loops = make_loops(game, code, len(profiles))
    batch = make_blocks(code, loops, 1, len(profiles))
    batch.actions[0] = profiles.T
    if specialised(_evaluate_and_deviate, code, loops, quick=True)(
        Packed(loops), Packed(batch), step, alternatives
    ):
        raise game.failure(tuple(loops.failed.tolist()))
    return batch.payoffs[0].T.copy()  # type: ignore[no-any-return]
