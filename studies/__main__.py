"""Make the runs that data/studies lacks. Stop it at any time: it carries on where it was."""

import argparse
import time

from studies import cascade, hybrid, photos

STUDIES = {study.name: study for study in (cascade.STUDY, hybrid.STUDY, photos.STUDY)}

parser = argparse.ArgumentParser("python -m studies", description=__doc__)
parser.add_argument("names", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}")
parser.add_argument("--arm", action="append", help="run only this arm; may be repeated")
parser.add_argument("--scheduler", default="", help="the address of a Dask scheduler")
parser.add_argument("--minutes", type=float, default=float("inf"), help="start no run after this")
options = parser.parse_args()
if unknown := set(options.names) - set(STUDIES):
    parser.error(f"there is no study {unknown.pop()}; choose from {', '.join(STUDIES)}")

end = time.monotonic() + 60 * options.minutes
for study in (STUDIES[name] for name in options.names or STUDIES):
    arms = [arm for arm in options.arm or study.arms if arm in study.arms]
    left = len(study.missing(arms))
    print(f"{study.name}: {left} runs to make", flush=True)
    for row in study.run(arms, scheduler=options.scheduler):
        left -= 1
        print(f"  {row['arm']}, seed {row['seed']}: {row['seconds']} s; {left} left", flush=True)
        if time.monotonic() > end:
            raise SystemExit(0)
