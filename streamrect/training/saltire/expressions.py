"""Expression synthesis, the paper's future work (section 7)."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats
from streamrect.training.ict import SKIN, IctHead
from streamrect.training.people import invent_person
from streamrect.training.saltire.resampling import resample
from streamrect.training.scans import scan_of
from streamrect.training.skins import SkinModel

EXPRESSIONS = {
    "happy": {"mouthSmile": 1.0, "cheekRaiser": 0.6, "mouthUpperUp": 0.4, "jawOpen": 0.1},
    "surprised": {"jawOpen": 0.55, "eyeWide": 0.9, "browInnerUp": 1.0, "browOuterUp": 1.0},
    "angry": {"browDown": 1.0, "eyeSquint": 0.7, "mouthPress": 0.8},
    "disgusted": {"noseSneer": 1.0, "mouthUpperUp": 0.8, "browDown": 0.6},
    "sad": {"mouthFrown": 1.0, "browInnerUp": 0.9, "eyeBlink": 0.3},
}


def expression_offsets(ict: IctHead) -> list[Floats]:
    """How each expression moves the corresponding vertices, so that any face can take it on."""
    rng = np.random.default_rng(0)
    person = invent_person(ict, SkinModel.load().draw(rng), rng)
    mean = resample(scan_of(ict, replace(person, identity=np.zeros(0), bulk_cm=np.zeros(3))))
    nearest = KDTree(ict.mean[SKIN]).query(mean.scan.vertices_cm)[1]
    return [(ict.shape(np.zeros(0), mix) - ict.mean)[nearest] for mix in EXPRESSIONS.values()]
