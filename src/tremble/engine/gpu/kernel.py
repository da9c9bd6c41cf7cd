"""The CUDA kernel. A block plays some runs, and each thread a few players, whose state stays in registers."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from tremble.engine import streams
from tremble.engine.gpu.payoffs import profile_index, u32
from tremble.engine.gpu.shape import SENSOR_PARAMETERS, SENSOR_STATE, STREAM, Fields, Shape, record
from tremble.engine.gpu.toolkit import DeviceLinker, cuda, times
from tremble.engine.programs import NOISES
from tremble.engine.totals import EQUILIBRIUM_COUNT, FIRST_EQUILIBRIUM, GAIN_SUM, LAST_GAIN
from tremble.rules.primitives import Player

#: Entries of a status. An exception ends a thread without a trace, so those that finish are counted.
BAD_ACTION_STEP, FINISHED_THREADS = range(2)


class Setup(NamedTuple):
    """The arrays that all runs share."""

    #: (player,) Each player before step 0, but for its stream.
    templates: Any
    #: (purpose, half) From `streams.stream_roots`.
    roots: Any
    start: Any
    strides: Any
    gains: Any
    points: Any
    checked: Any


class Job(NamedTuple):
    """The arrays of some runs, with runs on the first axis. Those that are not wanted are empty."""

    players: Any
    sensors: Any
    payoff_sum: Any
    load_sum: Any
    verdicts: Any
    occupancy: Any
    clipped_share: Any
    final_actions: Any
    mean_payoff: Any
    mean_welfare: Any
    mean_load: Any
    load: Any
    welfare: Any
    gain: Any
    actions: Any
    payoffs: Any
    measurements: Any
    strategies: Any


class Launch(NamedTuple):
    """Steps ``begin`` to ``end`` − 1, which are either all counted or all burn-in."""

    first_run: int
    begin: int
    end: int
    #: The next point of the series.
    point: int
    #: The counted steps before ``end``.
    counted: int
    tolerance: float
    #: Records of the rule's parameters, and of the sensor's, by step and then by player if they differ.
    parameters: Any
    sensing: Any
    #: From one step's row to the next. It is 0 if nothing follows a schedule.
    row_step: int
    status: Any


def _copier(fields: Fields) -> Any:
    """A function that copies these fields between records. Numba cannot loop over names."""
    lines = [
        f"for i in range({shape[0][0]}): target.{name}[i] = source.{name}[i]"
        if shape
        else f"target.{name} = source.{name}"
        for name, _, *shape in fields
    ]
    scope: dict[str, Any] = {"__name__": __name__}
    exec("\n    ".join(["def copy(target, source):", "pass", *lines]), scope)
    return scope["copy"]


def _seed(me: Player, roots: Any, run: int, player: int) -> None:
    me._word0, me._word1, me._word2, me._word3 = streams.stream_words(
        roots, np.uint64(run), np.uint64(player)
    )


def _judge(verdicts: Any, gain: float, step: int, launch: Launch) -> None:
    verdicts[LAST_GAIN] = gain
    if gain <= launch.tolerance and verdicts[FIRST_EQUILIBRIUM] == math.inf:
        verdicts[FIRST_EQUILIBRIUM] = step
    if launch.counted:
        verdicts[GAIN_SUM] += gain
        verdicts[EQUILIBRIUM_COUNT] += 1.0 if gain <= launch.tolerance else 0.0


def _keep_strategy(out: Any, run: int, point: int, player: int, me: Player) -> None:
    for action in range(out.shape[3]):
        out[run, point, player, action] = me.strategy[action] if action < me.actions else 0.0


def _no_strategy(out: Any, run: int, point: int, player: int, me: Player) -> None:
    pass


def _total(values: Any) -> float:
    total = 0.0
    for player in range(len(values)):
        total += values[player]
    return total


@functools.cache
def kernel_for(shape: Shape) -> Any:
    """The linked kernel."""
    start, act, learn, settle = map(shape.rule.function, ("start", "act", "learn", "settle"))
    payoff_of, deviation, publish, price, load_type, is_table = shape.game
    # One function for both directions would have Numba take the longer record for the shorter.
    load_player, save_player = (_copier((*shape.state, *STREAM)) for _ in range(2))
    load_sensor, save_sensor = (_copier(SENSOR_STATE) for _ in range(2))
    copy_parameters, copy_sensing = _copier(shape.parameters), _copier(SENSOR_PARAMETERS)
    player_type, sensor_type = shape.player, record(SENSOR_STATE, SENSOR_PARAMETERS)
    draw_noise, senses, per_player = NOISES[shape.noise], shape.senses, shape.per_player
    count, resources, action_count = shape.players, shape.resources, shape.actions
    chosen_start, indexed, shares_actions = shape.chosen_start, shape.indexed, shape.shares_actions
    each, threads, runs = shape.players_per_thread, shape.threads_per_run, shape.runs_per_block
    priced = math.ceil(resources / threads)
    held_size = max(priced, 1)
    # Rows of odd length keep neighbouring runs in different banks of shared memory.
    action_shape = (2, runs, count | 1 if shares_actions else 1)
    load_shape, value_shape = (runs, resources | 1), (runs, count | 1)
    (
        keeps_load,
        keeps_welfare,
        keeps_gain,
        keeps_actions,
        keeps_payoffs,
        keeps_measurements,
        keeps_occupancy,
    ) = (
        name in shape.recorded
        for name in ("load", "welfare", "gain", "actions", "payoffs", "measurements", "occupancy")
    )
    keep_strategy = _keep_strategy if "strategies" in shape.recorded else _no_strategy

    def has_player(thread: int, k: int) -> bool:
        # Written so that the compiler can see when the answer is always yes.
        return k < count // threads or thread < count % threads

    def measure(me: Player, payoff: float) -> Any:
        value = (
            times((payoff + times(me.noise_size, draw_noise(me)) - me.origin) / me.width, me.span) + me.bottom
        )
        me.clipped += 1.0 if value < me.least or value > me.most else 0.0
        return min(max(value, me.least), me.most)

    def best_gain(data: Any, player: int, me: Player, actions: Any, loads: Any) -> float:
        gain = 0.0
        for action in range(me.actions):
            gain = max(
                gain, deviation(data, player, u32(me._action), u32(action), actions, loads) - me._payoff
            )
        return gain

    def kernel(data: Any, setup: Setup, job: Job, launch: Launch) -> None:
        all_actions = cuda.shared.array(action_shape, np.int32)
        all_loads = cuda.shared.array(load_shape, load_type)
        all_prices = cuda.shared.array(load_shape, np.float64)
        all_values = cuda.shared.array(value_shape, np.float64)
        slot, thread = u32(u32(cuda.threadIdx.x) // u32(threads)), u32(u32(cuda.threadIdx.x) % u32(threads))
        loads, prices, values = all_loads[slot], all_prices[slot], all_values[slot, :count]
        # Slots past the last run play it again and write the same values, so that no step need test for them.
        spare = cuda.blockIdx.x * runs + slot >= len(job.players)
        run = u32(len(job.players) - 1 if spare else cuda.blockIdx.x * runs + slot)
        fresh, sums_go_on = launch.begin == 0, launch.counted > launch.end - launch.begin

        state, sensors = cuda.local.array(each, player_type), cuda.local.array(each, sensor_type)
        payoff_sum, verdicts = cuda.local.array(each, np.float64), cuda.local.array(4, np.float64)
        held, load_sum = cuda.local.array(held_size, load_type), cuda.local.array(held_size, np.float64)
        for k in range(each):
            player = u32(thread + k * threads)
            if has_player(thread, k):
                state[k] = setup.templates[player]
                me, sensor = state[k], sensors[k]
                if action_count:
                    me.actions = action_count
                payoff_sum[k] = job.payoff_sum[run, player] if sums_go_on else 0.0
                if fresh:
                    _seed(me, setup.roots[streams.DECISIONS], launch.first_run + run, player)
                    _seed(sensor, setup.roots[streams.NOISE], launch.first_run + run, player)
                    sensor.clipped = 0.0
                    copy_parameters(me, launch.parameters[player if per_player else u32(0)])
                    start(me)
                else:
                    load_player(me, job.players[run, player])
                    if senses:
                        load_sensor(sensor, job.sensors[run, player])
        for k in range(priced):
            resource = u32(thread + k * threads)
            if resource < resources:
                loads[resource], load_sum[k] = 0, job.load_sum[run, resource] if sums_go_on else 0.0
        for k in range(4):
            verdicts[k] = (math.inf if k == FIRST_EQUILIBRIUM else 0.0) if fresh else job.verdicts[run, k]
        tick, point, profile, stay = u32(0), launch.point, u32(0), u32(0)
        row_step = u32(launch.row_step)
        cuda.syncthreads()

        while True:
            stop = u32(min(launch.end, setup.points[u32(point)] + 1) - launch.begin)
            while True:
                step, row = launch.begin + tick, u32(tick * row_step)
                given, strayed = chosen_start and step == 0, False
                # Actions alternate between two buffers, so that a step of a table needs one barrier only.
                actions = all_actions[u32(tick & 1), slot, :count]
                for k in range(each):
                    player = u32(thread + k * threads)
                    if has_player(thread, k):
                        state[k].step = step
                        copy_parameters(state[k], launch.parameters[u32(row + player) if per_player else row])
                for k in range(each):
                    me, player = state[k], u32(thread + k * threads)
                    if has_player(thread, k):
                        action = np.int64(setup.start[player] if given else act(me))
                        strayed |= np.uint64(action) >= u32(me.actions)
                        me._action = min(u32(action), u32(me.actions - 1))
                        publish(data, player, u32(me._action), loads)
                        if shares_actions:
                            actions[player] = me._action
                if strayed:
                    cuda.atomic.min(launch.status, BAD_ACTION_STEP, step)
                if threads > 1:
                    cuda.syncthreads()

                for k in range(priced):
                    resource = u32(thread + k * threads)
                    if resource < resources:
                        held[k], loads[resource] = loads[resource], 0
                        prices[resource] = price(data, resource, held[k])
                        load_sum[k] += held[k]
                if resources and threads > 1:
                    cuda.syncthreads()

                for k in range(each):
                    me, player = state[k], u32(thread + k * threads)
                    if has_player(thread, k):
                        me._payoff = me._measured = payoff_of(data, player, u32(me._action), actions, prices)
                        payoff_sum[k] += me._payoff
                        if senses:
                            copy_sensing(sensors[k], launch.sensing[u32(row + player) if per_player else row])
                            me._measured = measure(sensors[k], me._payoff)
                        if given:
                            settle(me, me._action, me._measured)
                        else:
                            learn(me, me._action, me._measured)
                if indexed and thread == 0:
                    index = profile_index(setup.strides, actions)
                    if is_table:
                        _judge(verdicts, setup.gains[index], step, launch)
                    # A stay at one profile is added when it ends, which spares most visits to global memory.
                    if keeps_occupancy and index != profile:
                        if launch.counted and not spare:
                            cuda.atomic.add(job.occupancy, (run, profile), float(stay))
                        profile, stay = index, u32(0)
                    stay = u32(stay + 1)
                tick = u32(tick + 1)
                if tick == stop:
                    break

            if step == setup.points[u32(point)]:
                judged = setup.checked[point] and not is_table
                for k in range(each):
                    me, player = state[k], u32(thread + k * threads)
                    if has_player(thread, k):
                        if keeps_welfare:
                            values[player] = me._payoff
                        if keeps_actions:
                            job.actions[run, point, player] = me._action
                        if keeps_payoffs:
                            job.payoffs[run, point, player] = me._payoff
                        if keeps_measurements:
                            job.measurements[run, point, player] = me._measured
                        keep_strategy(job.strategies, run, point, player, me)
                for k in range(priced):
                    resource = u32(thread + k * threads)
                    if resource < resources:
                        loads[resource] = held[k]
                        if keeps_load:
                            job.load[run, point, resource] = held[k]
                cuda.syncthreads()
                if keeps_welfare and thread == 0:
                    job.welfare[run, point] = _total(values)
                if judged:
                    cuda.syncthreads()
                    for k in range(each):
                        player = u32(thread + k * threads)
                        if has_player(thread, k):
                            values[player] = best_gain(data, player, state[k], actions, loads)
                    cuda.syncthreads()
                    if thread == 0:
                        gain = 0.0
                        for other in range(count):
                            gain = max(gain, values[other])
                        _judge(verdicts, gain, step, launch)
                if keeps_gain and thread == 0:
                    job.gain[run, point] = verdicts[LAST_GAIN] if judged or is_table else math.nan
                for k in range(priced):
                    resource = u32(thread + k * threads)
                    if resource < resources:
                        loads[resource] = 0
                cuda.syncthreads()
                point += 1
            if step + 1 == launch.end:
                break

        counted = launch.counted if launch.counted else math.nan
        for k in range(each):
            me, player = state[k], u32(thread + k * threads)
            if has_player(thread, k):
                save_player(job.players[run, player], me)
                job.final_actions[run, player], job.payoff_sum[run, player] = me._action, payoff_sum[k]
                job.mean_payoff[run, player] = values[player] = payoff_sum[k] / counted
                if senses:
                    save_sensor(job.sensors[run, player], sensors[k])
        for k in range(priced):
            resource = u32(thread + k * threads)
            if resource < resources:
                job.load_sum[run, resource], job.mean_load[run, resource] = load_sum[k], load_sum[k] / counted
        cuda.syncthreads()
        if thread == 0 and not spare:
            job.mean_welfare[run] = _total(values)
            for k in range(4):
                job.verdicts[run, k] = verdicts[k]
            if keeps_occupancy and launch.counted:
                cuda.atomic.add(job.occupancy, (run, profile), float(stay))
            clipped = 0.0
            for other in range(count if senses else 0):
                clipped += job.sensors[run, other].clipped
            job.clipped_share[run] = clipped / (float(launch.end) * count)
        cuda.atomic.add(launch.status, FINISHED_THREADS, 1)

    return DeviceLinker().kernel(kernel, shape.threads_per_block)
