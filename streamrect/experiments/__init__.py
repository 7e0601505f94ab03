"""The papers' experiments, which `streamrect evaluate DATA --experiment NAME` runs.

An experiment is a function that takes a `Setup` and yields `Table`s and `Plot`s. Its module is
imported only when it runs, so it may use the `train` extra.
"""

EXPERIMENTS: dict[str, tuple[str, str]] = {
    # "NAME": ("MODULE:FUNCTION" under this package, "what it measures"),
    "aam-london": ("aam:cross_validated", "eigenface rank-1 on London, cross-validated by person"),
    "aam-leave-one-out": ("aam:leave_one_out", "Huang's Figure 5: PCA recognition after synthesis"),
    "aam-rendered": ("aam:rendered", "eigenface rank-1 on unseen heads, over poses and lamps"),
    "residual-yaw": ("residual_rendered:yaw_alone", "Huang's Table 1: yaw, by search and step"),
    "residual-grids": ("residual_rendered:pose_and_light", "Huang's Table 2: pose and light"),
    "residual-room": ("residual_rendered:in_a_lit_room", "Table 2's last grid, in a lit room"),
    "residual-relative": ("residual_real:relative_angles", "Huang's Table 3, on London and Yale B"),
    "residual-surface": ("residual_rendered:surface", "Huang's Figure 1: the residual surface"),
    "residual-curves": ("residual_rendered:curves", "Huang's Figure 2: the fitted curves"),
    "residual-speed": ("residual_rendered:speed", "the time for a face, with the shipped gallery"),
    "saltire-heads": ("saltire_heads:representative_faces", "resampling, fiducials and clusters"),
    "saltire-frontal": ("saltire_rendered:frontal", "13 lamps, frontal, by training set"),
    "saltire-poses": ("saltire_rendered:poses", "Zhang's Table 2: 13 lamps by pose, both groups"),
    "saltire-features": ("saltire_rendered:features", "Zhang's Table 1: three features"),
    "saltire-multiclass": ("saltire_rendered:multiclass", "voting, elimination and ECOC"),
    "saltire-expressions": ("saltire_rendered:expressions", "expressions, and training with them"),
    "saltire-stages": ("saltire_real:stages", "one stage and two on Yale B, with error matrices"),
    "saltire-versus": ("saltire_versus:head_to_head", "Zhang's Tables 3 and 4: against residual"),
    "saltire-speed": ("saltire_versus:speed", "processor time for a face"),
}
