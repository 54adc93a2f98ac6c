"""With one seed, prints its trace. With two, runs that range and prints the seeds that fail."""

import gc
import sys
import time
from collections import Counter

from tests.simulation.chaos import Broken
from tests.simulation.story import play


def replay(seed):
    try:
        trace, problem = play(seed).trace, None
    except Broken as error:
        trace, problem = error.trace, str(error)
    for when, *words in trace:
        print(f"{when:9.4f}", *words)
    return problem


def search(first, last):
    faults, failed = Counter(), 0
    for seed in range(first, last + 1):
        try:
            faults += play(seed).faults
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
        if seed % 100 == 0:
            print(f"up to {seed}: {failed} failed, in {time.process_time():.0f} s of CPU", flush=True)
    print(f"seeds {first} to {last}: {failed} failed. Faults in the others: {dict(faults.most_common())}")
    return failed > 0


gc.set_threshold(50_000)
seeds = [int(word) for word in sys.argv[1:]]
sys.exit(replay(*seeds) if len(seeds) == 1 else search(*seeds))
