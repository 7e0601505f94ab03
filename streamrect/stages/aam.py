"""The `frontalize` stage by `aam`: view-based appearance models and regression."""

from streamrect.face.aam.album import AamAlbum, AamView
from streamrect.face.aam.model import load_aam
from streamrect.face.head import load_head
from streamrect.face.templates import TEMPLATES
from streamrect.stages.frontalize import Album, FrontalizeOptions, FrontalizeStage


class AamOptions(FrontalizeOptions, frozen=True, kw_only=True):
    model: str | None = None
    """A file from `streamrect train aam`."""
    refine: bool = True
    """Move the landmarks until the class's appearance model fits best."""
    detail: bool = True
    """Carry over what the modes miss. Without it, the synthesis is the paper's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None:
            load_aam(self.model)


class AamFrontalize(FrontalizeStage[AamOptions, AamView]):
    """Synthesize a frontal, evenly lit face by appearance models and regression (Huang et al.)."""

    needs = FrontalizeStage.needs | {"pose"}

    def album(self) -> Album[AamView]:
        options = self.options
        return AamAlbum(
            load_aam(options.model),
            load_head(options.head_model),
            TEMPLATES[options.template],
            refine=options.refine,
            detail=options.detail,
        )
