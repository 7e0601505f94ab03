"""Measures smoothing on rendered clips, beside a tuned One Euro filter. See docs/smoothing.md."""

import argparse
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from harness import print_table, run_records
from scipy.spatial.transform import Rotation

from streamrect.face.rotation import direction
from streamrect.frame import Light, Pose
from streamrect.training.clip import write_clip
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, cluttered_backdrop, render, with_noise
from streamrect.training.skins import SkinModel

TUNING_SEEDS, REPORTED_SEEDS = range(6), range(100, 106)
SIZE, RATE_HZ, LENGTH_S = (400, 300), 30, 14
FACE_WIDTHS_PX = (60, 100, 150)
DROPPED_SHARE = 0.1

STILL_S = (1, 4)
TURN_S = {"pose": (4, 4.5), "light": (5.5, 6)}
"""60° in half a second, from rest to rest."""
SWITCH_S = 7.5
WANDER_FROM_S = 9


def script(seed, time_s):
    """The true pose and lamp: still, a turn of each, another lamp, and then both wander."""
    side, pitch_deg = (-1) ** seed, 4 * (seed % 4) - 6
    yaw_deg = np.interp(time_s, TURN_S["pose"], (-30, 30))
    azimuth_deg = np.interp(time_s, TURN_S["light"], (-15, 45)) if time_s < SWITCH_S else -30
    since_s = max(time_s - WANDER_FROM_S, 0)

    def swing(period_s):
        return (1 - np.cos(2 * np.pi * since_s / period_s)) / 2

    yaw_deg -= 45 * swing(3.7) + 4 * swing(0.9)
    pose = Pose(side * yaw_deg, pitch_deg + 10 * swing(1.7), 6 * swing(2.9))
    return pose, Light(side * (azimuth_deg + 50 * swing(8)), 20 + 15 * swing(5), 0.7)


def render_clip(path, ict, seed):
    rng = np.random.default_rng(seed)
    person = invent_person(ict, SkinModel.load().draw(rng), rng)
    backdrop = cluttered_backdrop(SIZE, rng)

    @lru_cache(maxsize=1)
    def picture(pose, lamp):
        sitter = Sitter(person, pose, (SIZE[0] / 2, SIZE[1] / 2), FACE_WIDTHS_PX[seed % 3])
        return render(ict, [sitter], lamp, backdrop, 1.1)

    kept = rng.random(LENGTH_S * RATE_HZ) > DROPPED_SHARE
    kept[0] = True
    times_s = np.flatnonzero(kept) / RATE_HZ
    write_clip(path, ((t, with_noise(picture(*script(seed, t)), rng)) for t in times_s))


@dataclass(frozen=True)
class Series:
    """One kind of estimate over one clip: rotation vectors in degrees, or light vectors."""

    kind: str
    times_s: np.ndarray
    truth: np.ndarray
    raw: np.ndarray
    smoothed: np.ndarray

    def during(self, start_s, end_s):
        return (self.times_s > start_s + 1e-3) & (self.times_s < end_s + 1e-3)


def vector(estimate):
    if isinstance(estimate, Light):
        return direction(estimate.azimuth_deg, estimate.elevation_deg) * estimate.strength
    angles = estimate.yaw_deg, -estimate.pitch_deg, -estimate.roll_deg
    return Rotation.from_euler("YXZ", angles, degrees=True).as_rotvec(degrees=True)


def apart_deg(kind, a, b):
    if kind == "light":
        return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.vecdot(a, b)))
    a, b = (Rotation.from_rotvec(v, degrees=True) for v in (a, b))
    return np.degrees((a * b.inv()).magnitude())


def run(clips, out_dir, *settings):
    """The series of each kind, and the share of frames with both estimates."""
    without = "frontalize", "annotate", "report"
    lines = run_records(clips.values(), out_dir, *settings, without=without)
    found = [line for line in lines if line["faces"] and line["faces"][0]["light"]]
    series = {"pose": [], "light": []}
    for (seed, clip), (kind, estimate) in product(
        clips.items(), [("pose", Pose), ("light", Light)]
    ):
        faces = {line["time_s"]: line["faces"][0] for line in found if line["source"] == str(clip)}
        truth = [vector(script(seed, time_s)[kind == "light"]) for time_s in faces]
        raw, smoothed = (
            [vector(estimate(**face[field])) for face in faces.values()]
            for field in (f"raw_{kind}", kind)
        )
        series[kind].append(Series(kind, *map(np.array, (list(faces), truth, raw, smoothed))))
    return series, len(found) / len(lines)


def one_euro(series, min_cutoff_hz, beta, speed_cutoff_hz):
    """Casiez, Roussel and Vogel 2012, with one speed for the whole vector."""
    values, speed = [series.raw[0]], 0
    for step_s, raw in zip(np.diff(series.times_s), series.raw[1:], strict=True):
        change = raw - values[-1]
        speed += (change / step_s - speed) / (1 + 1 / (2 * np.pi * speed_cutoff_hz * step_s))
        cutoff_hz = min_cutoff_hz + beta * np.sqrt(speed @ speed)
        values.append(values[-1] + change / (1 + 1 / (2 * np.pi * cutoff_hz * step_s)))
    return replace(series, smoothed=np.array(values))


def measure(series):
    kind, raw, smoothed = series.kind, series.raw, series.smoothed
    still = smoothed[series.during(*STILL_S)]
    # Against the raw estimates, which have no lag: their bias would pass for lag against the truth.
    turn = series.during(*TURN_S[kind])
    velocity = np.polyfit(series.times_s[turn], raw[turn], 1)[0]
    errors_deg = apart_deg(kind, smoothed, series.truth)
    figures = {
        "spread": np.sqrt(np.mean(apart_deg(kind, still, still.mean(axis=0)) ** 2)),
        "jitter": np.sqrt(np.mean(apart_deg(kind, still[1:], still[:-1]) ** 2)),
        "lag": 1000 * np.mean((raw - smoothed)[turn] @ velocity) / (velocity @ velocity),
        "error": errors_deg.mean(),
    }
    if kind == "light":
        after = series.times_s > SWITCH_S - 1e-3
        old, new = (raw[series.during(t, t + 0.9)].mean(axis=0) for t in (SWITCH_S - 1, SWITCH_S))
        arrived = (smoothed[after] - old) @ (new - old) > 0.9 * (new - old) @ (new - old)
        figures["switch"] = 1000 * (series.times_s[after] - series.times_s[after][0])[arrived][0]
        figures["error but switch"] = np.delete(errors_deg, after.argmax()).mean()
    return figures


def summarize(clips):
    """Means over the clips, but for times, which are the worst."""
    each = [measure(series) for series in clips]
    return {
        name: (max if name in {"lag", "switch"} else np.mean)([figures[name] for figures in each])
        for name in each[0]
    }


def tune_one_euro(clips):
    """Of the settings that lag at most 50 ms, the steadiest and the most accurate."""
    # A light vector moves about a hundredth as far as its direction does in degrees.
    scale = 100 if clips[0].kind == "light" else 1
    grid = product((0.01, 0.03, 0.1, 0.3, 1, 3), scale * np.geomspace(0.003, 3, 13), (0.3, 1, 3))
    tried = {settings: summarize([one_euro(s, *settings) for s in clips]) for settings in grid}
    allowed = [settings for settings, figures in tried.items() if figures["lag"] <= 50]
    return {
        "steadiest": min(allowed, key=lambda settings: tried[settings]["spread"]),
        "least error": min(allowed, key=lambda settings: tried[settings]["error"]),
    }


def compare(kind, rows):
    columns = [kind.title(), "Jitter", "Spread", "Spread cut in each clip", "Lag", "Error"]
    columns += ["Error without the switch's frame", "Lamp switch"] * (kind == "light")
    table = []
    raw = summarize(rows["Raw"])
    for name, clips in rows.items():
        figures = summarize(clips)
        cells = [f"{figures[k]:.3f}° ({raw[k] / figures[k]:.1f}×)" for k in ("jitter", "spread")]
        cuts = (
            measure(a)["spread"] / measure(b)["spread"]
            for a, b in zip(rows["Raw"], clips, strict=True)
        )
        cells += [" ".join(f"{cut:.1f}" for cut in sorted(cuts))]
        cells += [f"{figures['lag']:.0f} ms", f"{figures['error']:.3f}°"]
        if kind == "light":
            cells += [f"{figures['error but switch']:.3f}°", f"{figures['switch']:.0f} ms"]
        table.append([name, *cells])
    print_table(columns, table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ict", type=Path, help="ict.npz, or ICT-FaceKit's FaceXModel folder")
    parser.add_argument(
        "--work", type=Path, default=Path("runs/smoothing"), help="keeps the clips for next time"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    tuning, reported = (
        {seed: args.work / f"{seed}.mp4" for seed in seeds}
        for seeds in (TUNING_SEEDS, REPORTED_SEEDS)
    )
    ict = load_ict(args.ict)
    for seed, clip in (tuning | reported).items():
        if not clip.exists():
            render_clip(args.work / "partial.mp4", ict, seed)
            (args.work / "partial.mp4").replace(clip)

    for_tuning, _ = run(tuning, args.work / "tuning")
    causal, _ = run(reported, args.work / "causal", "--set=smooth.lookahead_frames=0")
    ahead, found_share = run(reported, args.work / "ahead")
    print(f"Pose and light found in {found_share:.1%} of frames.")
    for kind, clips in ahead.items():
        rows = {"Raw": [replace(series, smoothed=series.raw) for series in clips]}
        for aim, settings in tune_one_euro(for_tuning[kind]).items():
            name = f"One Euro, {aim} ({', '.join(f'{value:.2g}' for value in settings)})"
            rows[name] = [one_euro(series, *settings) for series in clips]
        compare(kind, rows | {"Causal": causal[kind], "Looking ahead": clips})


if __name__ == "__main__":
    main()
