"""The papers' experiments, which `streamrect evaluate DATA --experiment NAME` runs.

An experiment is a function that takes a `Setup` and yields `Table`s and `Plot`s. Its module is
imported only when it runs, so it may use the `experiments` extra.
"""

from typing import NamedTuple


class Experiment(NamedTuple):
    function: str
    """MODULE:FUNCTION, under this package."""
    about: str
    graphs: tuple[str, ...] = ()
    """What chooses the method in each graph that it runs. `--set` goes to these graphs."""
    trains: bool = False
    """It gives that method a model of its own."""


_AAM = ("frontalize.use=aam",)
_RESIDUAL, _SALTIRE = ("estimate.use=residual",), ("estimate.use=saltire",)

EXPERIMENTS = {
    "aam-london": Experiment(
        "aam:cross_validated",
        "eigenface rank-1 on London, cross-validated by person",
        _AAM,
        trains=True,
    ),
    "aam-leave-one-out": Experiment("aam:leave_one_out", "Huang's Figure 5: PCA recognition"),
    "aam-rendered": Experiment("aam:rendered", "eigenface rank-1 on unseen, lit heads", _AAM),
    "residual-yaw": Experiment("residual_rendered:yaw_alone", "Huang's Table 1: yaw alone"),
    "residual-grids": Experiment(
        "residual_rendered:pose_and_light", "Huang's Table 2: pose and light"
    ),
    "residual-room": Experiment("residual_rendered:in_a_lit_room", "its last grid, in a lit room"),
    "residual-relative": Experiment(
        "residual_real:relative_angles", "Huang's Table 3, on London and Yale B", _RESIDUAL
    ),
    "residual-surface": Experiment(
        "residual_rendered:surface", "Huang's Figure 1: the residual surface"
    ),
    "residual-curves": Experiment("residual_rendered:curves", "Huang's Figure 2: fitted curves"),
    "residual-speed": Experiment("residual_rendered:speed", "processor time for a face"),
    "saltire-heads": Experiment(
        "saltire_heads:representative_faces", "resampling, fiducials and clusters"
    ),
    "saltire-frontal": Experiment(
        "saltire_rendered:frontal", "13 lamps, frontal, by training set", _SALTIRE, trains=True
    ),
    "saltire-poses": Experiment("saltire_rendered:poses", "Zhang's Table 2: 13 lamps by pose"),
    "saltire-features": Experiment("saltire_rendered:features", "Zhang's Table 1: three features"),
    "saltire-multiclass": Experiment("saltire_rendered:multiclass", "voting, elimination and ECOC"),
    "saltire-expressions": Experiment(
        "saltire_rendered:expressions", "expressions, and training with them"
    ),
    "saltire-stages": Experiment(
        "saltire_real:stages",
        "one stage and two on Yale B, with error matrices",
        _SALTIRE,
        trains=True,
    ),
    "saltire-versus": Experiment(
        "saltire_versus:head_to_head",
        "Zhang's Tables 3 and 4: against residual",
        _SALTIRE + _RESIDUAL,
    ),
    "saltire-speed": Experiment("saltire_versus:speed", "processor time for a face"),
}
