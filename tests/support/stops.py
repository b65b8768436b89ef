"""What the tests of `run --stop-on` share."""

from contextlib import suppress

import psutil

from firstfault.core.stops import DONE, STOPPED, STOPPING

SIGNALLED = """\
W0101 10:00:00.000000 7 torch/distributed/elastic/agent/server/api.py:719] Received 15 death signal
Traceback (most recent call last):
  File "/work/train.py", line 9, in <module>
    main()
torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15
Killed
"""


def stopped(reason):
    """What the log gets from the agent's first word on."""
    done = DONE.format(reason=reason, status=STOPPED)
    return f"{STOPPING.format(reason=reason, why='it is lost')}\n{SIGNALLED}{done}\n"


def working_in(folder):
    """The live processes that were started there."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] if process.cwd() == str(folder) else []
    return found
