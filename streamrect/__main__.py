"""Where the command begins. For a run, the workers import while its arguments are still read."""

import sys
from contextlib import nullcontext

from streamrect.engine.process import Crew
from streamrect.stages import WARM_MODULES


def main() -> None:
    with Crew(WARM_MODULES) if sys.argv[1:2] == ["run"] else nullcontext() as crew:
        from streamrect import cli

        cli.main(crew)


if __name__ == "__main__":
    main()
