"""Huang et al.'s experiments on rendered heads: Tables 1 and 2, and Figures 1 and 2."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamrect.arrays import Floats
from streamrect.evaluation.table import Cell
from streamrect.experiments.residual_setup import (
    KERNELS_DEG,
    LIT_ROOM,
    ONE_LAMP,
    Probe,
    gallery,
    heads,
    probes,
    sized,
    take,
)
from streamrect.experiments.results import (
    COUNT,
    DEGREES,
    MILLISECONDS,
    SHARE,
    TEXT,
    Plot,
    Result,
    Setup,
    Table,
)
from streamrect.face.residual.estimator import Search, estimate
from streamrect.face.residual.gallery import VARIABLES, Gallery, load_gallery
from streamrect.face.residual.search import Curve, lower_boundary, reconstruct, regression
from streamrect.frame import Light, Pose
from streamrect.training.residual.rendered import Grid

_ALL_FOUR = Grid(20, 10, 10, 10)
_SEARCHES: dict[Search, str] = {"brute_force": "Brute force", "regression": "Algorithm 1"}
_COLUMNS = {"Pictures": COUNT, "Found": SHARE, "Error": DEGREES, "Deviation": DEGREES}


def yaw_alone(setup: Setup) -> Iterator[Result]:
    """Table 1."""
    tests = probes(setup, (90, 0, 0, 0), ONE_LAMP)
    trials: list[tuple[Search, int]] = [("brute_force", 2)]
    trials += [("regression", step_deg) for step_deg in (2, 10, 20)]
    rows: list[list[Cell]] = []
    for search, step_deg in trials:
        faces = gallery(setup, Grid(step_deg, None, None, None), ONE_LAMP)
        errors = _errors_deg(faces, tests, search)
        rows.append([_SEARCHES[search], f"{step_deg}°", *_figures(errors[:, 0])])
    yield Table("Yaw alone, under a frontal lamp", {"Method": TEXT, "Step": TEXT} | _COLUMNS, rows)


def pose_and_light(setup: Setup) -> Iterator[Result]:
    """Table 2."""
    grids = Grid(10, None, 4, None), Grid(20, None, 10, None), _ALL_FOUR
    yield _grids_table("Pose and light, under one lamp", setup, grids, ONE_LAMP)


def in_a_lit_room(setup: Setup) -> Iterator[Result]:
    """Table 2's last grid, with paler shadows."""
    yield _grids_table("Pose and light, in a lit room", setup, [_ALL_FOUR], LIT_ROOM)


def surface(setup: Setup) -> Iterator[Result]:
    """Figure 1, for a face at the paper's angles."""
    dense = gallery(setup, sized(setup, Grid(3, None, 3, None)), ONE_LAMP)
    residuals, _ = reconstruct(_encoded(dense, _example(setup, -7, 0, 6, 0)), dense.faces)
    yaws, _, azimuths, _ = (axis.values_deg for axis in dense.axes)
    heights = residuals[np.lexsort(dense.conditions_deg.T[::-1])].reshape(len(yaws), -1).T
    yaw, _, azimuth, _ = dense.conditions_deg[residuals.argmin()]

    figure = Figure((9, 3.8), layout="constrained")
    labels = {"xlabel": "Yaw, degrees", "ylabel": "Azimuth, degrees"}
    solid = figure.add_subplot(121, projection="3d", **labels)
    solid.plot_surface(*np.meshgrid(yaws, azimuths), heights, cmap="viridis")
    flat = figure.add_subplot(122, **labels)
    figure.colorbar(flat.contourf(yaws, azimuths, heights, 14), label="Residual")
    flat.plot(-7, 6, "w+", markersize=12, label="Truth")
    flat.plot(yaw, azimuth, "o", color="tomato", markersize=4, label="Least residual")
    flat.legend(facecolor="0.7")
    yield Plot("residual-surface", figure)
    columns = {"": TEXT, "Yaw": DEGREES, "Azimuth": DEGREES}
    yield Table("The residual surface", columns, [["Truth", -7, 6], ["Minimum", yaw, azimuth]])


def curves(setup: Setup) -> Iterator[Result]:
    """Figure 2."""
    sparse, truth_deg = gallery(setup, sized(setup, _ALL_FOUR), ONE_LAMP), (-37, 12, 18, -8)
    z = _encoded(sparse, _example(setup, *truth_deg))
    found, residuals = regression(sparse, z, KERNELS_DEG), reconstruct(z, sparse.faces)[0]

    figure = Figure((10, 3.3), layout="constrained")
    panels = figure.subplots(1, len(VARIABLES))
    for index, (panel, axis) in enumerate(zip(panels, sparse.axes, strict=True)):
        every = [residuals[members] for members in axis.members]
        top, bottom = list(map(max, every)), lower_boundary(axis, residuals)
        panel.vlines(axis.values_deg, bottom, top, "0.85", linewidth=4, label="All residuals")
        panel.plot(axis.values_deg, bottom, color="tomato", label="Their lower boundary")
        _draw_curve(panel, found.curves[index], found.angles_deg[index], truth_deg[index])
        panel.set_xlabel(f"{VARIABLES[index].capitalize()}, degrees")
        panel.set_ylim(0, 1.3 * bottom.max())
    panels[0].set_ylabel("Residual")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    yield Plot("residual-curves", figure)
    rows: list[list[Cell]] = [["Truth", *truth_deg], ["Minimum", *found.angles_deg]]
    yield Table("The fitted curves", {"": TEXT} | dict.fromkeys(VARIABLES, DEGREES), rows)


def speed(setup: Setup) -> Iterator[Result]:
    """From a picture and its three points to the pose and the lamp."""
    shipped, tests = load_gallery(), probes(setup, (90, 45, 45, 45), ONE_LAMP)
    rows: list[list[Cell]] = []
    for search, name in _SEARCHES.items():
        times_ms = []
        for probe in tests[: 10 if search == "brute_force" else None]:
            started_s = time.process_time()
            estimate(shipped, probe.picture, probe.three_px, search=search)
            times_ms.append(1000 * (time.process_time() - started_s))
        rows.append([name, len(times_ms), *np.percentile(times_ms, (50, 95))])
    columns = {"Search": TEXT, "Faces": COUNT, "Median": MILLISECONDS, "p95": MILLISECONDS}
    yield Table("Processor time for a face, with the shipped gallery", columns, rows)


def _grids_table(title: str, setup: Setup, grids: Sequence[Grid], strength: float) -> Table:
    rows: list[list[Cell]] = []
    for grid in dict.fromkeys(sized(setup, each) for each in grids):
        steps = astuple(grid)
        faces = gallery(setup, grid, strength)
        tests = probes(setup, (90, 45, 45, 45) if all(steps) else (90, 0, 45, 0), strength)
        errors = _errors_deg(faces, tests, "regression")
        once = [regression(faces, _encoded(faces, t), KERNELS_DEG).angles_deg for t in tests]
        plain = np.abs(np.subtract(once, [test.angles_deg for test in tests])).mean(axis=0)
        varied = [index for index, step in enumerate(steps) if step]
        name = ", ".join(f"{VARIABLES[index]} {steps[index]}°" for index in varied)
        rows += [[name, VARIABLES[i], *_figures(errors[:, i]), plain[i]] for i in varied]
    columns = {"Steps": TEXT, "Angle": TEXT} | _COLUMNS | {"One pass": DEGREES}
    note = f"The lamp's strength is {strength}. Error is with a second pass for the lamp, which "
    note += "is not in the paper. One pass is the error of Algorithm 1 alone."
    return Table(title, columns, rows, note)


def _errors_deg(faces: Gallery, tests: Sequence[Probe], search: Search) -> Floats:
    """(pictures, variables), with NaN where there is no estimate."""
    errors = np.full((len(tests), len(VARIABLES)), np.nan)
    for index, test in enumerate(tests):
        found = estimate(faces, test.picture, test.three_px, search=search, kernels_deg=KERNELS_DEG)
        if found and (pose := found.pose) and (light := found.light):
            angles_deg = pose.yaw_deg, pose.pitch_deg, light.azimuth_deg, light.elevation_deg
            errors[index] = np.abs(angles_deg - test.angles_deg)
    return errors


def _figures(errors: Floats) -> list[float]:
    found = errors[~np.isnan(errors)]
    return [len(errors), len(found) / len(errors), found.mean(), found.std()]


def _example(setup: Setup, yaw: float, pitch: float, azimuth: float, elevation: float) -> Probe:
    lamp, rng = Light(azimuth, elevation, ONE_LAMP), np.random.default_rng(setup.seed)
    return next(take(heads(setup)[1][0], Pose(yaw, pitch, 0), [lamp], rng))


def _encoded(faces: Gallery, probe: Probe) -> Floats:
    return faces.encode(faces.template.cut_out(probe.picture, probe.three_px))


def _draw_curve(panel: Axes, curve: Curve, minimum_deg: float, truth_deg: float) -> None:
    near_deg = curve.start_deg + curve.kernel_deg * np.linspace(-2, 2, 60)
    near_deg = np.clip(near_deg, curve.values_deg[0], curve.values_deg[-1])
    panel.plot(curve.values_deg, curve.boundary, "k.", label="Sampled")
    panel.plot(near_deg, curve(near_deg), color="navy", label="Weighted cubic")
    panel.axvline(minimum_deg, color="navy", linestyle=":", label="Its minimum")
    panel.axvline(truth_deg, color="green", linewidth=1, label="Truth")
