"""The CUDA kernel. A block plays some runs, and each thread a few players, whose state stays in registers."""

import functools
import math
from typing import Any

import numpy as np

from tremble.engine.gpu.arguments import BAD_ACTION_STEP, FINISHED_THREADS, Job, Launch, Setup
from tremble.engine.gpu.payoffs import profile_index, u32
from tremble.engine.gpu.players import phases_for
from tremble.engine.gpu.shape import SENSOR_PARAMETERS, SENSOR_STATE, Shape, record
from tremble.engine.gpu.toolkit import DeviceLinker, cuda
from tremble.engine.totals import EQUILIBRIUM_COUNT, FIRST_EQUILIBRIUM, GAIN_SUM, LAST_GAIN
from tremble.native.linking import Key
from tremble.rules.contract import PHASES


def _judge(verdicts: Any, gain: float, step: int, launch: Launch) -> None:
    verdicts[LAST_GAIN] = gain
    if gain <= launch.tolerance and verdicts[FIRST_EQUILIBRIUM] == math.inf:
        verdicts[FIRST_EQUILIBRIUM] = step
    if launch.counted:
        verdicts[GAIN_SUM] += gain
        verdicts[EQUILIBRIUM_COUNT] += 1.0 if gain <= launch.tolerance else 0.0


def _total(values: Any) -> float:
    total = 0.0
    for player in range(len(values)):
        total += values[player]
    return total


def _largest(values: Any) -> float:
    largest = 0.0
    for player in range(len(values)):
        largest = max(largest, values[player])
    return largest


def _clipped(sensors: Any) -> float:
    total = 0.0
    for player in range(len(sensors)):
        total += sensors[player].clipped
    return total


def kernel_for(shape: Shape) -> Any:
    """The linked kernel, for the values that the rule's functions read now."""
    return _kernel_for(shape, *(DeviceLinker().key(shape.rule.function(phase)) for phase in PHASES))


@functools.cache
def _kernel_for(shape: Shape, *phases: Key) -> Any:
    bring_in, prepare, decide, respond, keep, find_gain, put_away = phases_for(shape)
    price, load_type, is_table = shape.game.price, shape.game.load_type, shape.game.is_table
    player_type, sensor_type = shape.player, record(SENSOR_STATE, SENSOR_PARAMETERS)
    count, resources, indexed, senses = shape.players, shape.resources, shape.indexed, shape.senses
    each, threads, runs = shape.players_per_thread, shape.threads_per_run, shape.runs_per_block
    # A thread looks after this many of its run's resources.
    priced = math.ceil(resources / threads)
    held_size = max(priced, 1)
    # Rows of odd length keep neighbouring runs in different banks of shared memory.
    action_shape = (2, runs, count | 1 if shape.shares_actions else 1)
    load_shape, value_shape = (runs, resources | 1), (runs, count | 1)
    keeps_load, keeps_welfare, keeps_gain, keeps_occupancy = (
        name in shape.recorded for name in ("load", "welfare", "gain", "occupancy")
    )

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

        own = cuda.local.array(each, player_type), cuda.local.array(each, sensor_type), thread
        held, load_sum = cuda.local.array(held_size, load_type), cuda.local.array(held_size, np.float64)
        verdicts, strayed = cuda.local.array(4, np.float64), cuda.local.array(1, np.bool_)
        # A thread whose rule raises stops there. The others go on, and use its actions and loads as indices.
        for player in range(thread, action_shape[2], threads):
            all_actions[0, slot, player] = all_actions[1, slot, player] = 0
        for k in range(priced):
            resource = u32(thread + k * threads)
            if resource < resources:
                loads[resource] = 0
                load_sum[k] = job.load_sum[run, resource] if launch.adds_to_sums else 0.0
        bring_in(own, setup, job, launch, run)
        for k in range(4):
            blank = math.inf if k == FIRST_EQUILIBRIUM else 0.0
            verdicts[k] = job.verdicts[run, k] if launch.begin else blank
        tick, point, profile, stay = u32(0), launch.point, u32(0), u32(0)
        cuda.syncthreads()

        # Steps go in stretches that end at a recorded point, so the inner loop has no code for recording.
        while True:
            stop = u32(min(launch.end, setup.points[u32(point)] + 1) - launch.begin)
            while True:
                step, row, strayed[0] = launch.begin + tick, u32(tick * u32(launch.row_step)), False
                # Actions alternate between two buffers, so that a step of a table needs one barrier only.
                actions = all_actions[u32(tick & 1), slot, :count]
                prepare(own, launch, step, row)
                decide(own, data, setup, actions, loads, strayed)
                if strayed[0]:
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
                respond(own, data, launch, row, actions, prices)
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
                keep(own, job, run, point, values)
                # Judging needs the loads that pricing has cleared.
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
                    # A stopped thread's loads are never cleared, so they outgrow the list of prices.
                    if cuda.syncthreads_count(1) < cuda.blockDim.x:
                        return
                    find_gain(own, data, setup, actions, loads, values)
                    cuda.syncthreads()
                    if thread == 0:
                        _judge(verdicts, _largest(values), step, launch)
                if keeps_gain and thread == 0:
                    job.gain[run, point] = verdicts[LAST_GAIN] if judged or is_table else math.nan
                for resource in range(thread, resources, threads):
                    loads[resource] = 0
                cuda.syncthreads()
                point += 1
            if step + 1 == launch.end:
                break

        # Averages are taken here, so that the host has only to copy them.
        counted = launch.counted if launch.counted else math.nan
        put_away(own, job, run, counted, values)
        for k in range(priced):
            resource = u32(thread + k * threads)
            if resource < resources:
                job.load_sum[run, resource], job.mean_load[run, resource] = load_sum[k], load_sum[k] / counted
        cuda.syncthreads()
        if thread == 0 and not spare:
            job.mean_welfare[run] = _total(values)
            job.clipped_share[run] = _clipped(job.sensors[run]) / (launch.end * count) if senses else 0.0
            for k in range(4):
                job.verdicts[run, k] = verdicts[k]
            if keeps_occupancy and launch.counted:
                cuda.atomic.add(job.occupancy, (run, profile), float(stay))
        cuda.atomic.add(launch.status, FINISHED_THREADS, 1)

    return DeviceLinker().kernel(kernel, shape.threads_per_block)
