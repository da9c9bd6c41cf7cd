"""Turbines choose their yaw, to steer wakes away from those behind. Needs the ``wind`` extra, FLORIS."""

import copy
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from tremble.arrays import Floats
from tremble.errors import TrembleError, finite_array
from tremble.extras import require_extra
from tremble.games import BlackBox
from tremble.report.plots.figures import new_figure

#: What FLORIS holds once for each condition, in its flow field and in its farm.
_WIND = ("wind_directions", "wind_speeds", "turbulence_intensities")
_OPERATION = ("power_setpoints", "awc_modes", "awc_amplitudes", "awc_frequencies")
#: Which way a wake should go depends on the wind's angle to the row. Action 0 is no yaw.
YAWS = (0, 5, 10, 15, 20, 25, -5, -10, -15, -20, -25)
#: FLORIS's operation models that cannot yaw a derated turbine, and those in which yaw costs no power.
_YAW_OR_DERATE = ("mixed", "simple-derating")
_NO_YAW_LOSS = ("simple", "simple-derating", "awc", "peak-shaving")
_ANGLE_STYLE = {"textcoords": "offset points", "ha": "right", "va": "center", "color": "C3", "weight": "bold"}


def grid_farm(
    rows: int, columns: int, spacing: float = 630.0, speed: float = 8.0, turbulence: float = 0.06
) -> Any:
    """A ``FlorisModel`` of default turbines. Each row of ``columns`` turbines lies along a west wind."""
    model = require_extra("floris", "wind").FlorisModel("defaults")
    y, x = spacing * np.indices((rows, columns)).reshape(2, -1)
    model.set(
        layout_x=x,
        layout_y=y,
        wind_directions=[270.0],
        wind_speeds=[speed],
        turbulence_intensities=[turbulence],
    )
    return model


class WindFarm(BlackBox):
    """The turbines of a ``FlorisModel`` in one wind. Actions are the ``yaws``, in degrees.

    Every turbine is paid the farm's power as a multiple of its power with no yaw. With ``shared=False``, each
    is paid its own power as a multiple of the unyawed mean, and then none gains by yawing. A disabled or
    derated turbine is ``held`` at 0°, whatever its action.
    """

    def __init__(self, model: Any, yaws: ArrayLike = YAWS, shared: bool = True) -> None:
        if model.n_findex != 1:
            raise TrembleError(
                f"The model has {model.n_findex} wind conditions. Set one, and make a game for each."
            )
        self.model, self.shared = copy.deepcopy(model), shared
        self.yaws = np.ravel(finite_array("yaws", yaws))
        if not self.yaws.size or abs(self.yaws).max() >= 90:
            raise TrembleError("yaws needs one or more angles, each between -90 and 90 degrees.")
        operation = np.array(
            [each.get("operation_model", "") for each in model.core.farm.turbine_definitions]
        )
        limits = require_extra("floris.core.turbine.operation_models", "wind")
        setpoints = self.model.core.farm.power_setpoints[0]
        derated = (setpoints < limits.POWER_SETPOINT_DEFAULT) & np.isin(operation, _YAW_OR_DERATE)
        self.held = derated | (setpoints <= limits.POWER_SETPOINT_DISABLED)
        self._batch = copy.deepcopy(self.model)
        self.unyawed_power = float(self.powers(np.zeros((1, model.n_turbines))).sum())
        if not self.unyawed_power > 0:
            raise TrembleError("The farm makes no power in this wind.")
        self._batch.run_no_wake()
        # Yaw cannot beat having no wakes. The margin is for power curves that dip after their peak.
        most = round(1.25 * float(self._paid(self._batch.get_turbine_powers()).max()), 1)
        super().__init__(
            self._payoffs,
            [len(self.yaws)] * model.n_turbines,
            batched=True,
            deterministic=True,
            payoff_range=(0, most),
            name="wind-farm",
            action_names=[[f"{0 if held else yaw:g}°" for yaw in self.yaws] for held in self.held],
        )
        if self.held.any():
            turbines = ", ".join(map(str, np.flatnonzero(self.held)))
            self.notes += (f"Turbines held at 0°, as they are disabled or derated: {turbines}.",)
        if lossless := sorted(set(operation[~self.held].tolist()) & set(_NO_YAW_LOSS)):
            self.notes += (
                f"In FLORIS's {lossless[0]!r} operation a yawed turbine loses no power, so gains are too "
                "high. Its 'mixed' and 'cosine-loss' operations count the loss.",
            )

    def angles(self, profile: Sequence[int | str] | Any) -> Floats:
        """Each turbine's yaw at a profile, in degrees."""
        return np.where(self.held, 0.0, self.yaws[list(self.profile(profile))])

    def _at(self, angles: Floats) -> Any:
        """A model with a copy of the one condition for each row of ``angles``."""
        flow, farm = self.model.core.flow_field, self.model.core.farm

        once = {name: getattr(flow, name) for name in _WIND}
        once |= {name: getattr(farm, name) for name in _OPERATION}
        settings: dict[str, Any] = {name: np.repeat(row, len(angles), axis=0) for name, row in once.items()}
        if inflow := flow.heterogeneous_inflow_config:
            speeds = np.repeat(inflow["speed_multipliers"], len(angles), axis=0)
            settings["heterogeneous_inflow_config"] = inflow | {"speed_multipliers": speeds}
        if conditions := flow.multidim_conditions:
            settings["multidim_conditions"] = {name: np.ravel(value)[0] for name, value in conditions.items()}
        self._batch.reset_operation()
        self._batch.set(**settings, yaw_angles=np.where(self.held, 0.0, angles))
        return self._batch

    def powers(self, angles: Floats) -> Floats:
        """Each turbine's watts, for yaw angles as (case, turbine). FLORIS runs all the cases at once."""
        model = self._at(angles)
        model.run()
        return np.asarray(model.get_turbine_powers())

    def _paid(self, powers: Floats) -> Floats:
        shares = powers / self.unyawed_power
        return np.asarray(shares.sum(axis=1) if self.shared else shares * shares.shape[1])

    def _payoffs(self, profiles: Any) -> Floats:
        return self._paid(self.powers(self.yaws[profiles]))

    def _contents(self) -> dict[str, Any]:
        # So that a sweep's store can tell one farm or wind from another. Paths differ between machines.
        operation = [getattr(self.model.core.farm, name) for name in _OPERATION]
        facts = self.model.core.as_dict(), operation, self.yaws, self.shared
        text = json.dumps(facts, default=lambda value: value.tolist() if hasattr(value, "tolist") else None)
        return super()._contents() | {"model": {"sha256": hashlib.sha256(text.encode()).hexdigest()}}


def floris_optimum(game: WindFarm) -> tuple[Floats, float]:
    """The angles that FLORIS's serial-refine optimiser finds in the same range, and their power ratio."""
    module = require_extra("floris.optimization.yaw_optimization.yaw_optimizer_sr", "wind")
    unyawed = game._at(np.zeros((1, game.players)))
    least, most = (np.where(game.held, 0.0, end) for end in (game.yaws.min(), game.yaws.max()))
    # The optimiser keeps its baseline unless it finds better, so that must be in the range too. Its first
    # pass has 9 angles, not 5, as the range may span both sides.
    optimiser = module.YawOptimizationSR(unyawed, least, most, np.clip(0.0, least, most), Ny_passes=[9, 4])
    angles = np.array(optimiser.optimize(print_progress=False)["yaw_angles_opt"].iloc[0], dtype=np.float64)
    return angles, float(game.powers(angles[None]).sum() / game.unyawed_power)


def figure(game: WindFarm, profile: Sequence[int] | Any) -> Figure:
    """The wind at hub height, with no yaw and with the profile's."""
    picture, grid = new_figure(2, 1, width=8, height=2.6, sharex=True)
    x, y, hub = game.model.get_turbine_layout(z=True)
    levels = np.linspace(0, 1.05, 22) * game.model.wind_speeds[0]
    cases = {"No yaw": np.zeros(game.players), "Learned yaw": game.angles(profile)}
    for axes, (title, angles) in zip(grid[:, 0], cases.items(), strict=True):
        model = game._at(angles[None])
        plane = model.calculate_horizontal_plane(float(np.mean(hub)), x_resolution=160, y_resolution=90).df
        shading = axes.tricontourf(
            plane["x1"], plane["x2"], plane["u"], levels, cmap="Blues_r", extend="both"
        )
        for east, north, angle in zip(x, y, angles, strict=True):
            axes.annotate(f"{angle:g}°", (east, north), (-4, 0), **_ANGLE_STYLE)
        gain = game.powers(angles[None]).sum() / game.unyawed_power - 1
        axes.set(ylabel="metres north", title=f"{title}: {gain:+.1%} power" if angles.any() else title)
        axes.grid(False)
    grid[-1, 0].set_xlabel("metres east")
    picture.colorbar(shading, ax=grid, label="wind speed, m/s", format="%.1f")
    return picture
